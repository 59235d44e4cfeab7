import { stagedFileCodec } from "../../../lib/contracts/codecs.js";
import type { CopyRequest, MaintainRequest } from "../../../lib/contracts/types.js";
import { badInput, notFound, toFailure } from "../../../lib/errors.js";
import { show } from "../../../lib/messages.js";
import type { ServiceContext } from "../../../lib/service/service-context.js";
import { commandLine } from "../../../lib/shell.js";
import type { Intent } from "./intent.js";
import { overriding } from "./rollout-intents.js";
import { asItStands, wholeCluster } from "./whole-cluster.js";
export async function maintenanceIntent(context: ServiceContext, request: MaintainRequest): Promise<Intent> {
  const { command, reboot, startOver, hosts: selection, policy } = request;
  const script = reboot && command.length === 0 ? "" : commandLine(command);
  const intent = asItStands(await wholeCluster(context, "maintain", request));
  return overriding({ ...intent, selection, maintenance: { script, reboot, startOver } }, policy);
}

export async function copyIntent(context: ServiceContext, request: CopyRequest): Promise<Intent> {
  const { file, path, mode, unpack, hosts: selection } = request;
  if (!path.startsWith("/") || /\p{Cc}/u.test(path) || (path.endsWith("/") && !unpack)) {
    const message = `${show(path)} is not the absolute path of a ${unpack ? "folder" : "file"}`;
    throw badInput({ code: "INVALID_PATH", message, next: "write one such as /etc/motd" });
  }
  if (mode > 0o7777)
    throw badInput({ code: "INVALID_MODE", message: "the mode is out of range", next: "give one such as 0644" });
  const intent = asItStands(await wholeCluster(context, "copy", request));
  const staged = await context.vault
    .within(intent.spec.agentPool)
    .get(stagedFileCodec, file)
    .catch((error: unknown) => {
      // A fault of NATS says nothing about the upload.
      if (toFailure(error).kind === "FAILURE_KIND_TRANSIENT") throw error;
    });
  if (!staged?.blob)
    throw notFound({
      code: "FILE_NOT_FOUND",
      message: "no such file has been uploaded",
      next: "call UploadFile first",
    });
  return {
    ...intent,
    selection,
    copy: { file, path, mode: mode || (unpack ? 0o700 : 0o600), unpack, sizeBytes: staged.sizeBytes },
  };
}
