import { formatBytes } from "../../../lib/bytes.js";
import { distributionOf } from "../../../lib/cluster/distribution.js";
import { runsEtcd } from "../../../lib/cluster/external-etcd.js";
import type { EtcdMember } from "../../../lib/contracts/types.js";
import { required } from "../../../lib/errors.js";
import { surveyEtcd } from "../../../lib/service/calls.js";
import { INPUT } from "../../../lib/steps/inputs.js";
import { type DesiredCluster, keepingMembers } from "../cluster/desired-cluster.js";
import { alarmsOf, quotaOf } from "../cluster/etcd.js";
import { Findings } from "../cluster/findings.js";
import { addressesOf, factsAt, gatewaysOf, loginProblemsOf, type Observed } from "../cluster/observed.js";
import type { Observer } from "../cluster/observer.js";
import { wholeCluster } from "../cluster/read-cluster.js";
import { identifyCluster } from "../planning/check-cluster.js";
import { change, type Draft, everyHostAsItIs, hostAsItIs, SAME_MEMBERS } from "../planning/draft.js";
import { ALONE, around, NO_CLUSTER, stagesFor } from "../planning/stage.js";
import { controlPlanes, type Workflow } from "../planning/workflow.js";

/** Gives back the space of etcd's history, and lets an etcd that had reached its quota take writes again. */
export const defragmentEtcd: Workflow<"defragmentEtcd"> = {
  call: "defragmentEtcd",
  name: "etcd-defrag",
  role: "operate",
  unsupported: {
    on: ({ hasStaticPodControlPlane }) => !hasStaticPodControlPlane,
    next: "use etcdctl on each controller",
  },
  needsLocalEtcd: "run `etcdctl defrag` on one member at a time",
  read: async (context, request) => keepingMembers(await wholeCluster(context, request)),
  // The API names the masters that the record lacks, but the plan also does without it.
  observes: { api: true, hosts: controlPlanes, replicas: false, surveys: observeEtcd },
  plan,
};

async function observeEtcd({ recipe }: DesiredCluster, observer: Observer): Promise<void> {
  const { gateways, observed } = observer;
  if (gateways.length === 0 || !recipe || !distributionOf(recipe).hasStaticPodControlPlane) return;
  if (!runsEtcd(recipe) || gateways.some(({ address }) => factsAt(observed, address)?.usesExternalEtcd)) return;
  observed.etcd = (await observer.ask(surveyEtcd, { gateways })).members;
}

function checkMember({ address: host, status }: EtcdMember, observed: Observed, findings: Findings): void {
  const next = "fix what `slipway status` reports, then run the same command again";
  if (!status?.hasLeader || !observed.hosts.has(host)) {
    const message = "this member of etcd does not work, and defragmenting another could then cost quorum";
    findings.refuse({ code: "ETCD_UNHEALTHY", host, message, next });
    return;
  }
  if (status.alarms.includes("CORRUPT"))
    findings.refuse({ code: "ETCD_CORRUPT", host, message: "this member's data is corrupt", next });
  // etcd's folder is the first that a master lists.
  const [disk] = factsAt(observed, host)?.health?.disks ?? [];
  if (disk && disk.freeBytes < status.usedBytes)
    findings.warn({
      code: "DISK_LOW",
      host,
      message: `the disk of ${disk.folder} has ${formatBytes(disk.freeBytes)} free, and the new database may need ${formatBytes(status.usedBytes)}`,
      next: "free some space first",
    });
}

function plan(terms: DesiredCluster, observed: Observed): Draft {
  const findings = new Findings(terms);
  const clusterId = identifyCluster(terms, observed, findings);
  const members = observed.etcd?.filter(({ learner }) => !learner) ?? [];
  if (members.length === 0) {
    const message = `no master of ${terms.spec.name} was found`;
    findings.cannotObserve({ code: "CLUSTER_UNOBSERVABLE", message, next: "bring a master back" });
    for (const each of loginProblemsOf(observed.hosts.values())) findings.cannotObserve(each);
  }
  for (const member of members) checkMember(member, observed, findings);
  findings.throwIfAny();

  const recipe = required(terms.recipe, "the recipe");
  const masters = members.map(({ address }) => hostAsItIs(required(observed.hosts.get(address), address)));
  const topology = { ...NO_CLUSTER, gateways: addressesOf(gatewaysOf(terms.spec.name, observed)) };
  const { once } = stagesFor(recipe, topology);
  // The sizes are left out of the changes, since they would give each look another digest.
  const pause = masters.length > 1 ? "the other members serve meanwhile" : "the API does not answer meanwhile";
  return {
    recipe,
    hostsToRecord: terms.spec.hosts,
    plan: {
      ...SAME_MEMBERS,
      clusterId,
      changes: [
        change("compact-etcd", undefined, "drops the objects' earlier revisions; watchers that lag behind list again"),
        ...masters.map((master) => change("defragment-etcd", master, pause)),
        ...(alarmsOf(observed).includes("NOSPACE") ? [change("disarm-etcd", undefined, "the alarm NOSPACE")] : []),
      ],
      warnings: findings.warnings,
      hosts: everyHostAsItIs(observed),
      stages: [
        ...once("etcd-compact", ALONE),
        ...masters.flatMap((master) =>
          stagesFor(recipe, around(topology, [master])).each("etcd-defragment", [master], ALONE),
        ),
        ...once("etcd-disarm", ALONE),
      ],
      inputs: INPUT.etcdQuotaBytes.write(Math.min(...members.map((member) => quotaOf(observed, member)))),
      keepsRecord: true,
    },
  };
}
