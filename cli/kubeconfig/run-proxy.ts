import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import type { AddressInfo } from "node:net";
import { constants, tmpdir } from "node:os";
import { join } from "node:path";
import type { GetClusterRequest } from "../../lib/contracts/types.js";
import { badInput, messageOf } from "../../lib/errors/slipway-error.js";
import { quote } from "../../lib/shell/quote.js";
import type { Session } from "../session/session.js";
import { carryConnections } from "./carry-connections.js";
import { mergeKubeconfig, readOwnKubeconfig } from "./merge-kubeconfig.js";

export interface ProxyTerms {
  target: GetClusterRequest;
  port: number;
  ttlSeconds: number;
  /** Without it, the kubeconfig lasts only as long as the command. */
  file: string | undefined;
  command: string[];
}

function temporaryFile(): string {
  const folder = mkdtempSync(join(tmpdir(), "slipway-proxy-"));
  process.once("exit", () => rmSync(folder, { recursive: true, force: true }));
  return join(folder, "kubeconfig");
}

async function runWith(session: Session, file: string, [program = "", ...args]: string[]): Promise<number> {
  // The terminal sends Ctrl-C to the command too, which decides what it means.
  const leaveToCommand = (): void => {
    session.onInterrupt = leaveToCommand;
  };
  leaveToCommand();
  const child = spawn(program, args, { stdio: "inherit", env: { ...process.env, KUBECONFIG: file } });
  process.once("exit", () => child.kill());
  const [code, signal] = await once(child, "exit").catch((error: unknown) => {
    throw badInput({
      code: "INVALID_COMMAND",
      message: `cannot run ${program}: ${messageOf(error)}`,
      next: "check PATH",
    });
  });
  return code ?? 128 + constants.signals[signal as NodeJS.Signals];
}

export async function runProxy(
  session: Session,
  { target, port, ttlSeconds, file, command }: ProxyTerms,
): Promise<void> {
  const { output, api } = session;
  const issued = await api.clusters.getKubeconfig({ ...target, ttlSeconds, endpoint: "127.0.0.1" });
  const server = await carryConnections(session, port, { ...target, cluster: issued.name, master: issued.master });
  try {
    const address = `127.0.0.1:${(server.address() as AddressInfo).port}`;
    const own = readOwnKubeconfig(issued.kubeconfig);
    own.clusters[0].cluster = { ...own.clusters[0].cluster, server: `https://${address}` };
    const kubeconfig = file ?? temporaryFile();
    const context = await mergeKubeconfig(kubeconfig, own, "-proxy");
    if (command.length > 0) {
      output.exitCode = await runWith(session, kubeconfig, command);
      return;
    }
    output.result({ address, kubeconfig, context, expiresAt: issued.expiresAt }, [
      `Carrying ${address} to the cluster ${issued.name}, until Ctrl-C. The credential expires ${issued.expiresAt}.`,
      `  kubectl --kubeconfig ${quote(kubeconfig)} --context ${context} get nodes`,
    ]);
    await new Promise<void>((resolve) => {
      session.onInterrupt = resolve;
    });
  } finally {
    server.close();
  }
}
