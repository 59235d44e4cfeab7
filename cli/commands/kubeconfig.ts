import type { Command } from "commander";
import { targetOf } from "../arguments/local-files.js";
import type { FileFlags } from "../arguments/options.js";
import { addFileOption, lifetime, notEmpty, UNRECORDED, wholeNumber } from "../arguments/options.js";
import type { Output } from "../output/output.js";
import { withSession } from "../session/session.js";

type AccessFlags = FileFlags & { ttl?: number; to?: string };

function addKubeconfigOptions(command: Command): Command {
  return addFileOption(command, UNRECORDED)
    .option("--ttl <time>", "how long the credential lasts; by default 24h, and at most 1y", lifetime)
    .option("--to <file>", "add a context to this kubeconfig, and leave its others alone", notEmpty);
}

export function addKubeconfigCommands(program: Command, output: Output): void {
  const config = program
    .command("kubeconfig")
    .description("print a kubeconfig with an expiring credential of your own")
    .option("--endpoint <host[:port]>", "where you reach an API server, if not at a master's address", notEmpty);
  addKubeconfigOptions(config).action(async () => {
    const flags = config.optsWithGlobals<AccessFlags & { endpoint?: string }>();
    const request = { ...(await targetOf(flags)), ttlSeconds: flags.ttl ?? 0, endpoint: flags.endpoint ?? "" };
    await withSession(output, flags, async ({ api }) => {
      const { kubeconfig, expiresAt } = await api.clusters.getKubeconfig(request);
      output.note(`The credential expires ${expiresAt}.`);
      if (!flags.to) return output.result({ kubeconfig, expiresAt }, kubeconfig.trimEnd().split("\n"));
      const { mergeKubeconfig, readOwnKubeconfig } = await import("../kubeconfig/merge-kubeconfig.js");
      const context = await mergeKubeconfig(flags.to, readOwnKubeconfig(kubeconfig));
      output.result({ file: flags.to, context, expiresAt }, [`Saved the context ${context} in ${flags.to}.`]);
    });
  });

  const proxy = program
    .command("proxy")
    .description("carry kubectl to a cluster over SSH")
    .argument("[command...]", "run this with KUBECONFIG set, and end with it")
    .option("--port <number>", "on 127.0.0.1; by default a free one", wholeNumber(1, 65_535));
  addKubeconfigOptions(proxy).action(async (command: string[]) => {
    const flags = proxy.optsWithGlobals<AccessFlags & { port?: number }>();
    if (flags.to && command.length > 0) proxy.error("--to cannot go with a command");
    const { runProxy } = await import("../kubeconfig/run-proxy.js");
    const terms = {
      target: await targetOf(flags),
      port: flags.port ?? 0,
      ttlSeconds: flags.ttl ?? 0,
      file: flags.to,
      command,
    };
    await withSession(output, flags, (session) => runProxy(session, terms));
  });
}
