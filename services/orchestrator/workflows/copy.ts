import { isMaster } from "../../../lib/cluster/node-settings.js";
import { stagedFileCodec } from "../../../lib/contracts/codecs.js";
import type { CopyRequest, HostSelection } from "../../../lib/contracts/types.js";
import { badInput, notFound, required, toFailure } from "../../../lib/errors.js";
import { show } from "../../../lib/messages.js";
import type { ServiceContext } from "../../../lib/service/service-context.js";
import { INPUT } from "../../../lib/steps/inputs.js";
import { type DesiredCluster, keepingMembers } from "../cluster/desired-cluster.js";
import { Findings } from "../cluster/findings.js";
import { addressesOf, factsOf, type Observed, type SeenHost } from "../cluster/observed.js";
import { wholeCluster } from "../cluster/read-cluster.js";
import { selectHosts } from "../cluster/select-hosts.js";
import { identifyCluster } from "../planning/check-cluster.js";
import { change, type Draft, everyHostAsItIs, hostAsItIs, SAME_MEMBERS } from "../planning/draft.js";
import { NO_CLUSTER, stagesFor } from "../planning/stage.js";
import type { Workflow } from "../planning/workflow.js";

interface CopyTerms extends DesiredCluster {
  selection: HostSelection | undefined;
  copy: Pick<CopyRequest, "file" | "path" | "mode" | "unpack"> & { sizeBytes: number };
}

/** Puts an uploaded file or folder on the chosen hosts. A host that does not answer fails alone. */
export const copy: Workflow<"copy", CopyTerms> = {
  call: "copy",
  name: "copy",
  role: "administer",
  read,
  // The API is not asked, since the copied file may be what repairs it.
  observes: { api: false, hosts: chosenHostsAndMasters, replicas: false },
  plan,
};

async function read(context: ServiceContext, request: CopyRequest): Promise<CopyTerms> {
  const { file, path, mode, unpack, hosts: selection } = request;
  if (!path.startsWith("/") || /\p{Cc}/u.test(path) || (path.endsWith("/") && !unpack)) {
    const message = `${show(path)} is not the absolute path of a ${unpack ? "folder" : "file"}`;
    throw badInput({ code: "INVALID_PATH", message, next: "write one such as /etc/motd" });
  }
  if (mode > 0o7777)
    throw badInput({ code: "INVALID_MODE", message: "the mode is out of range", next: "give one such as 0644" });
  const desired = keepingMembers(await wholeCluster(context, request));
  const staged = await context.vault
    .within(desired.spec.agentPool)
    .get(stagedFileCodec, file)
    .catch((error: unknown) => {
      // A transient error of NATS says nothing about whether the upload exists.
      if (toFailure(error).kind === "FAILURE_KIND_TRANSIENT") throw error;
    });
  if (!staged?.blob)
    throw notFound({
      code: "FILE_NOT_FOUND",
      message: "no such file has been uploaded",
      next: "call UploadFile first",
    });
  const { sizeBytes } = staged;
  return { ...desired, selection, copy: { file, path, mode: mode || (unpack ? 0o700 : 0o600), unpack, sizeBytes } };
}

/** The masters identify the cluster, and hold its lock. */
function chosenHostsAndMasters({ spec, selection }: CopyTerms): (host: SeenHost) => boolean {
  const chosen = new Set(addressesOf(selectHosts(spec.hosts, selection)));
  return (host) => chosen.has(host.address) || isMaster(host.spec);
}

function plan(terms: CopyTerms, observed: Observed): Draft {
  const findings = new Findings(terms);
  const clusterId = identifyCluster(terms, observed, findings);
  const chosen = selectHosts(terms.spec.hosts, terms.selection).flatMap(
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

  const recipe = required(terms.recipe, "the recipe");
  const { file, path, mode, unpack, sizeBytes } = terms.copy;
  return {
    recipe,
    hostsToRecord: terms.spec.hosts,
    plan: {
      ...SAME_MEMBERS,
      clusterId,
      changes: chosen.map((host) => change("copy", host, unpack ? `into ${path}` : `${sizeBytes} bytes to ${path}`)),
      warnings: findings.warnings,
      hosts: everyHostAsItIs(observed),
      stages: stagesFor(recipe, NO_CLUSTER).each("copy", chosen.map(hostAsItIs)),
      inputs: {
        ...INPUT.file.writeReference(file),
        ...INPUT.path.write(path),
        ...INPUT.mode.write(mode.toString(8)),
        ...INPUT.unpacks.write(unpack),
      },
      keepsRecord: true,
    },
  };
}
