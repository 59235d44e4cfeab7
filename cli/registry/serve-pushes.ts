import { randomBytes } from "node:crypto";
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import type { GetClusterRequest } from "../../lib/contracts/types.js";
import { toFailure } from "../../lib/errors.js";
import { BlobStore } from "../../lib/images/blob-store.js";
import { encodeLogin } from "../../lib/images/registry-client.js";
import { quote } from "../../lib/shell.js";
import { describePush } from "../output/registry.js";
import { listenOnLoopback, runChild, untilInterrupted } from "../session/local-endpoint.js";
import type { Session } from "../session/session.js";
import { pushArchive } from "./push.js";
import { createPushEndpoint, type Deliver } from "./push-endpoint.js";

/** Accepts pushes on loopback with a temporary login, until Ctrl-C or until `command` ends. */
export async function servePushes(
  session: Session,
  { target, port, command }: { target: GetClusterRequest; port: number; command: string[] },
): Promise<void> {
  const { output, api } = session;
  // This call reports a wrong cluster or a dead registry now, instead of after the first image has been uploaded.
  output.problems((await api.registry.listRegistry(target)).warnings, "warning");
  const deliver: Deliver = async (name, content) => {
    try {
      const pushed = await pushArchive(session, target, name, { content, sizeBytes: 0 });
      output.notes(describePush(pushed));
      output.problems(pushed.warnings, "warning");
    } catch (error) {
      output.problems(toFailure(error).problems, "error");
      throw error;
    }
  };
  await BlobStore.temporarily(async (blobs) => {
    const login = { username: "slipway", password: randomBytes(24).toString("base64url") };
    const server = createPushEndpoint(blobs, login, deliver);
    const address = await listenOnLoopback(server, port);
    try {
      // The login is passed in a file, since other users of this machine can read a command's arguments.
      const authFile = join(blobs.folder, "config.json");
      await writeFile(authFile, JSON.stringify({ auths: { [address]: { auth: encodeLogin(login) } } }), {
        mode: 0o600,
      });
      if (command.length > 0)
        return await runChild(session, command, { PUSH_REGISTRY: address, PUSH_CONFIG: blobs.folder });
      output.result({ address, authFile }, [
        `Accepting pushes at ${address}, until Ctrl-C. The login is in ${authFile}.`,
        `  skopeo copy --dest-tls-verify=false --dest-authfile ${quote(authFile)} SOURCE docker://${address}/team/shop:v1`,
        `  docker --config ${quote(blobs.folder)} push ${address}/team/shop:v1`,
      ]);
      await untilInterrupted(session);
    } finally {
      server.close().closeAllConnections();
    }
  });
}
