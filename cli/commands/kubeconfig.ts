import { type CliCommand, lifetime, notEmpty, type OptionGroup } from "../arguments/command.js";
import { targetOf } from "../arguments/local-files.js";
import { type FileFlags, loopbackPortOption, targetFileOption } from "../arguments/options.js";
import type { Output } from "../output/output.js";
import { withSession } from "../session/session.js";

type KubeconfigFlags = FileFlags & { ttl?: number; to?: string; role?: string; namespace?: string };

const issueOptions: OptionGroup = (command) =>
  command
    .with(targetFileOption)
    .option("--ttl <time>", "how long the credential is valid, at most 1y (default: 24h)", lifetime)
    .option("--role <name>", "the ClusterRole to get, such as view or edit (default: cluster-admin)", notEmpty)
    .option("-n, --namespace <name>", "limit the role to this namespace", notEmpty)
    .option("--to <file>", "add a context to this kubeconfig file, and keep its other contexts", notEmpty);

export function addKubeconfigCommands(program: CliCommand, output: Output): void {
  program
    .command("kubeconfig")
    .description("print a kubeconfig with a personal credential that expires")
    .option(
      "--endpoint <host[:port]>",
      "the API server's address in the kubeconfig (default: the virtual IP, or a master's)",
      notEmpty,
    )
    .with(issueOptions)
    .example("--ttl 8h --to ~/.kube/config")
    .example("--role view --namespace shop")
    .run(async (flags: KubeconfigFlags & { endpoint?: string }) => {
      const { ttl: ttlSeconds = 0, endpoint = "", role, namespace } = flags;
      const request = { ...(await targetOf(flags)), ttlSeconds, endpoint, role, namespace };
      await withSession(output, flags, async ({ api }) => {
        const { kubeconfig, expiresAt } = await api.clusters.getKubeconfig(request);
        output.note(`The credential expires ${expiresAt}.`);
        if (!flags.to) return output.result({ kubeconfig, expiresAt }, kubeconfig.trimEnd().split("\n"));
        const { mergeKubeconfig, readOwnKubeconfig } = await import("../kubeconfig/merge-kubeconfig.js");
        const context = await mergeKubeconfig(flags.to, readOwnKubeconfig(kubeconfig));
        output.result({ file: flags.to, context, expiresAt }, [`Saved the context ${context} in ${flags.to}.`]);
      });
    });

  const proxy = program.command("proxy");
  proxy
    .description("forward a local port to the Kubernetes API over SSH, for kubectl and other clients")
    .argument("[command...]", "a command to run with KUBECONFIG set; the proxy stops when the command ends")
    .with(loopbackPortOption, issueOptions)
    .example("-- kubectl get nodes")
    .run(async (flags: KubeconfigFlags & { port?: number }, command: string[]) => {
      const { to: file, port = 0, ttl: ttlSeconds = 0, role, namespace } = flags;
      if (file && command.length > 0) proxy.error("--to cannot be combined with a command");
      const { runProxy } = await import("../kubeconfig/run-proxy.js");
      const terms = { target: await targetOf(flags), port, credential: { ttlSeconds, role, namespace }, file, command };
      await withSession(output, flags, (session) => runProxy(session, terms));
    });
}
