import { posix } from "node:path";
import { isMaster } from "../../../lib/cluster/node-settings.js";
import { type Phase, phasesWith } from "../../../lib/contracts/phases.js";
import type { Change, Problem } from "../../../lib/contracts/types.js";
import { problem } from "../../../lib/errors.js";
import { factsOf, type Observed } from "../cluster/observed.js";
import { change, type Draft } from "./draft.js";

/** Where lib/hosts/scripts/own-files.sh keeps the copies. */
const EDITED_COPIES = "/var/lib/slipway-edited";

const FILES_NAMED = 20;

const REBUILDS_NODE: Phase[] = phasesWith("rebuildsNode");

/** The phases that write a file again, by its path. The first match counts. */
const WRITERS: [path: RegExp, phases: Phase[]][] = [
  [/^\/etc\/k0s\//, REBUILDS_NODE],
  [/^\/etc\/kubernetes\/manifests\/(etcd|kube-.*)\.yaml$/, ["upgrade-control-plane", ...REBUILDS_NODE]],
  [/^\/var\/lib\/kubelet\//, ["upgrade-node", ...REBUILDS_NODE]],
  [/slipway-network\./, ["host-aliases"]],
  [/^\/etc\/hostname$/, ["hostname"]],
  [/^\/etc\/(firewalld|ufw)\//, ["firewall"]],
  [/\/certs\.d\/|^\/\.docker\/|^\/root\/\.docker\//, ["registry-client"]],
  [/slipway-virtual-ip\./, ["virtual-ip"]],
  [/slipway-snapshot\./, ["snapshot-timer"]],
  [/slipway-image\/proxy\/|slipway-proxy\.service$/, ["api-proxy"]],
  [/slipway-image\/registry\/|slipway-registry\.service$/, ["registry", "remove-registry"]],
  [/^\/usr\/bin\/|kubelet\.service|^\/etc\/(sysctl|modules-load)\.d\//, ["kubelet", "upgrade-node", ...REBUILDS_NODE]],
  [/containerd|docker|nerdctl|crictl|sealerio|slipway-image|NetworkManager|^\/usr\/sbin\//, ["container-runtime"]],
];

function writersOf(path: string, rootfs: string): Phase[] {
  if (path.startsWith(`${rootfs}/`)) return ["rootfs", "rootfs-files"];
  if (path.startsWith(`${posix.dirname(rootfs)}/apps/`)) return ["app-files"];
  // Any other edited file, such as root's kubeconfig or an audit policy, stays in place until the host leaves.
  return WRITERS.find(([pattern]) => pattern.test(path))?.[1] ?? [];
}

function listed(paths: string[]): string {
  const more = paths.length > FILES_NAMED ? ", and more" : "";
  return `${paths.slice(0, FILES_NAMED).join(", ")}${more}`;
}

/** Adds to a plan the edited files that it would overwrite or remove, and what stays on the hosts that leave. */
export function namingOwnersFiles(draft: Draft, observed: Observed): Draft {
  const { plan, recipe } = draft;
  const changes: Change[] = [];
  const warnings: Problem[] = [];
  for (const host of observed.hosts.values()) {
    const { editedFiles = [], addedFiles = [], snapshotTimer, owner } = factsOf(host) ?? {};
    if (!owner) continue;
    const runs = (phase: Phase): boolean =>
      plan.stages.some((stage) => stage.phase === phase && stage.hosts.includes(host.address));
    const leaves = phasesWith("releasesHost").some(runs);
    for (const path of editedFiles) {
      if (!leaves && !writersOf(path, owner.rootfs).some(runs)) continue;
      const fate = leaves ? "removed" : "written again";
      changes.push(
        change("copy-aside", host, `${path} was edited, and is copied to ${EDITED_COPIES} before it is ${fate}`),
      );
    }
    if (leaves && addedFiles.length > 0) {
      const message = `these files are not Slipway's or Kubernetes', and stay on the host: ${listed(addedFiles)}`;
      const next = "remove them yourself if they hold secrets or are no longer needed";
      warnings.push(problem({ code: "FILES_STAY", host: host.address, message, next }));
    }
    const folder = recipe.snapshots?.folder;
    if (leaves && folder && (snapshotTimer || isMaster(host.spec))) {
      const message = `the snapshots in ${folder} stay on the host, and hold the cluster's keys and Secrets`;
      const next = "move or remove them before the machine is put to another use";
      warnings.push(problem({ code: "SNAPSHOTS_STAY", host: host.address, message, next }));
    }
  }
  return {
    ...draft,
    plan: { ...plan, changes: [...plan.changes, ...changes], warnings: [...plan.warnings, ...warnings] },
  };
}
