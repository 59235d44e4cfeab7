import { hostAccessCodec } from "../../../lib/contracts/codecs.js";
import type { HostSpec } from "../../../lib/contracts/types.js";
import { type DesiredCluster, withPolicy } from "../cluster/desired-cluster.js";
import { addressesOf } from "../cluster/observed.js";
import { fromRecord } from "../cluster/read-cluster.js";
import { findRecord } from "../cluster/read-target.js";
import { type NamedHost, namedHosts, ownAddressOf, plainHost } from "../cluster/select-hosts.js";
import type { Workflow } from "../planning/workflow.js";
import { planChange } from "./reconcile/plan-change.js";
import {
  observesToReconcile,
  type Reconciliation,
  reconciliation,
  type UnwantedHost,
} from "./reconcile/reconciliation.js";

interface ScaleDownTerms extends DesiredCluster {
  unwanted: UnwantedHost[];
  /** Removes hosts even if the data in their local volumes goes with them. */
  abandonVolumes: boolean;
}

const reconciliationOf = (terms: ScaleDownTerms): Reconciliation =>
  reconciliation(terms, { unwanted: terms.unwanted, abandonVolumes: terms.abandonVolumes });

/** Removes the hosts that the request names from the cluster on record. */
export const scaleDown: Workflow<"scaleDown", ScaleDownTerms> = {
  call: "scaleDown",
  name: "scale-down",
  role: "operate",
  traits: ["onlyRemoves"],
  mayRemove: ({ unwanted }) => addressesOf(unwanted),

  async read(context, request): Promise<ScaleDownTerms> {
    const record = await findRecord(context, request.cluster);
    const { hosts, problems } = namedHosts(request);
    const recorded = await fromRecord(context, record);
    const unwanted = hosts.map(({ address: named, master }) => {
      const address = ownAddressOf(named, recorded.spec.hosts);
      return { address, master, removedEarlier: record.removedHosts.includes(address) };
    });
    // A host that was removed while it was down may be back, and can be cleaned now with the login that it had.
    const withFormerLogin = async (host: NamedHost): Promise<HostSpec> => {
      const accessRef = record.removedAccess[host.address];
      if (!accessRef) return plainHost(host, recorded.spec.ssh, {});
      const { ssh, env } = await context.vault.get(hostAccessCodec, accessRef);
      return plainHost(host, ssh, env);
    };
    const returned = await Promise.all(unwanted.filter((host) => host.removedEarlier).map(withFormerLogin));
    const spec = { ...recorded.spec, hosts: [...recorded.spec.hosts, ...returned] };
    const desired = withPolicy({ ...recorded, spec, problems }, { drain: request.drain });
    return { ...desired, unwanted, abandonVolumes: request.abandonVolumes };
  },

  observes: observesToReconcile(reconciliationOf),
  plan: (terms, observed) => planChange(reconciliationOf(terms), observed),
};
