import { stagedFileCodec } from "../../../lib/contracts/codecs.js";
import type { CopyRequest, Host, MaintainRequest } from "../../../lib/contracts/types.js";
import { badInput, notFound, toFailure } from "../../../lib/errors.js";
import { required } from "../../../lib/format-version.js";
import { show } from "../../../lib/messages.js";
import type { ServiceContext } from "../../../lib/service/service-context.js";
import { commandLine } from "../../../lib/shell.js";
import { INPUTS } from "../../../lib/steps/inputs.js";
import type { Intent } from "../cluster/desired-cluster.js";
import { Findings } from "../cluster/findings.js";
import { factsOf, type Observed, type SeenHost } from "../cluster/observed.js";
import { asItStands, wholeCluster } from "../cluster/read-cluster.js";
import { selectHosts } from "../cluster/select-hosts.js";
import { identifyCluster } from "../planning/check-cluster.js";
import { change, type Draft } from "../planning/draft.js";
import { NO_CLUSTER, stagesFor } from "../planning/stage.js";
import { asPlanHost } from "./reconcile/sort-hosts.js";
import { overriding } from "./upgrade.js";

/** Needs no API server. A host that does not answer fails by itself, and holds up no other. */
export function planCopy(intent: Intent, observed: Observed): Draft {
  const findings = new Findings(intent);
  const clusterId = identifyCluster(intent, observed, findings);
  const chosen = selectHosts(intent.spec.hosts, intent.selection).flatMap(
    ({ address }) => observed.hosts.get(address) ?? [],
  );
  for (const host of chosen) {
    const [error, facts] = [host.observation?.error, factsOf(host)];
    if (error) findings.cannotLogIn(error);
    if (!facts || facts.owner?.clusterId === clusterId) continue;
    const next = "choose other hosts with --roles or --hosts";
    findings.badInput({ code: "NOT_A_MEMBER", host: host.address, message: "the host has not joined", next });
  }
  findings.throwIfAny();

  const recipe = required(intent.recipe, "the recipe");
  const { file, path, mode, unpack, sizeBytes } = required(intent.copy, "the file");
  const planned = (hosts: SeenHost[]): Host[] => hosts.map((host) => asPlanHost(host, false));
  const plan = {
    clusterId,
    changes: chosen.map((host) => change("copy", host, unpack ? `into ${path}` : `${sizeBytes} bytes to ${path}`)),
    warnings: findings.warnings,
    hosts: Object.fromEntries(planned([...observed.hosts.values()]).map((host) => [host.address, host])),
    stages: stagesFor(recipe, NO_CLUSTER).each("copy", planned(chosen)),
    inputs: {
      [INPUTS.file]: file,
      [INPUTS.path]: path,
      [INPUTS.mode]: mode.toString(8),
      [INPUTS.unpacks]: unpack ? "true" : "",
    },
    keepsRecord: true,
    rollback: [],
    revertibleHosts: [],
    leavingHosts: [],
  };
  return { plan, recipe, hostsToRecord: intent.spec.hosts };
}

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
