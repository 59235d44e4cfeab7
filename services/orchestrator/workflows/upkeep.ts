import type { Change } from "../../../lib/contracts/types.js";
import { type ProblemFields, refused } from "../../../lib/errors.js";
import type { Observed } from "../cluster/observed.js";
import { INSTALL_UNFINISHED } from "../cluster/problems.js";
import { wholeCluster } from "../cluster/read-cluster.js";
import { editsSince, lastApplied } from "../planning/clusterfile-edits.js";
import type { Draft } from "../planning/draft.js";
import { impactOf } from "../planning/impact.js";
import type { Workflow } from "../planning/workflow.js";
import { type ApplyTerms, apply, NO_FLAGS } from "./apply.js";

/** The changes that only put back what the cluster should have. A new action is left to a person until it is listed. */
const REPAIRS: ReadonlySet<string> = new Set([
  ...["repair", "repair-replica", "restore-object", "restore-file", "scale-dns", "revert-kubelet", "harden-node"],
  ...["update-endpoints", "update-network", "open-ports", "virtual-ip", "snapshot-timer", "host-config"],
  ...["restart-kubelet", "restart-containerd", "restart-dns", "prove-network"],
]);

/** The words of a plan's impact that mean that a host's pods are stopped. */
const STOPS_PODS: RegExp = /^(drained|rebooted|reset|Docker restarted)/;

export const isRepair = ({ action }: Change): boolean => REPAIRS.has(action);

const NEEDS_A_PERSON = { code: "NOT_UPKEEP", next: "review `slipway plan -f FILE`, and apply it" };

/** A plan is a whole, so one change that needs a person refuses the repairs too. */
function vet(terms: ApplyTerms, { live }: Observed, draft: Draft): void {
  if (!live?.state) throw refused(INSTALL_UNFINISHED);
  const { plan, recipe } = draft;
  const problems: ProblemFields[] = [
    ...plan.changes
      .filter((change) => !isRepair(change))
      .map(({ action, host }) => ({ ...NEEDS_A_PERSON, host, message: `upkeep does not make the change ${action}` })),
    ...impactOf(plan, recipe)
      .disturbances.filter(({ what }) => STOPS_PODS.test(what))
      .flatMap(({ what, hosts }) =>
        hosts.map((host) => ({ ...NEEDS_A_PERSON, host, message: `the repair would stop the host's pods: ${what}` })),
      ),
  ];
  if (problems.length > 0) throw refused(...problems);
  // Such a "repair" would finish an apply that failed or was cancelled, or undo another installation's.
  const [edit] = editsSince(lastApplied(live, terms.spec), terms, live, draft);
  const message = `${edit?.subject} on record is not what was last applied to the cluster`;
  if (edit) throw refused({ ...NEEDS_A_PERSON, message });
}

/** Applies the settings on record, provided that this drains no node and removes nothing. A server runs it unasked. */
export const upkeep: Workflow<"upkeep", ApplyTerms> = {
  call: "upkeep",
  name: "upkeep",
  role: "operate",
  traits: ["repairsHostNetwork", "repairsDefences", "repairsHardening", "setsVirtualIp"],
  read: async (context, { cluster }) => ({
    ...(await wholeCluster(context, { cluster, clusterfile: undefined })),
    ...NO_FLAGS,
  }),
  observes: apply.observes,
  plan(terms, observed): Draft {
    const draft = apply.plan(terms, observed);
    return { ...draft, plan: { ...draft.plan, keepsRecord: true } };
  },
  vet,
};
