import { encryptionFlagIn } from "../../../lib/cluster/encryption-at-rest.js";
import { usesKeyFile } from "../../../lib/cluster/master-keys.js";
import type { LiveCluster } from "../../../lib/contracts/types.js";
import { required } from "../../../lib/errors.js";
import { type DesiredCluster, keepingMembers } from "../cluster/desired-cluster.js";
import { Findings } from "../cluster/findings.js";
import { factsOf, gatewaysOf, hasUnhealthyEtcd, liveSettingsOf, type Observed } from "../cluster/observed.js";
import { INSTALL_UNFINISHED } from "../cluster/problems.js";
import { wholeCluster } from "../cluster/read-cluster.js";
import { checkNoUpgrade, checkObservable, identifyCluster } from "../planning/check-cluster.js";
import { type Draft, everyHostAsItIs, hostAsItIs, inOrder, SAME_MEMBERS } from "../planning/draft.js";
import { KeyWork } from "../planning/key-work.js";
import { controlPlanes, type Workflow } from "../planning/workflow.js";

/** Replaces the key with which Secrets are encrypted at rest, or finishes a change of it that was interrupted. */
export const rotateEncryptionKey: Workflow<"rotateEncryptionKey"> = {
  call: "rotateEncryptionKey",
  name: "rotate-key",
  role: "operate",
  unsupported: {
    on: ({ usesKubeadmConfig }) => !usesKubeadmConfig,
    next: "Slipway does not encrypt Secrets there, so it has no key to rotate",
  },
  read: async (context, request) => keepingMembers(await wholeCluster(context, request)),
  observes: { api: true, hosts: controlPlanes, replicas: false },
  plan,
};

function checkHasKey(live: LiveCluster, findings: Findings): void {
  const settings = liveSettingsOf(live);
  if (usesKeyFile(settings)) return;
  const own = encryptionFlagIn(settings);
  findings.refuse({
    code: "NO_KEY_TO_ROTATE",
    message: own ? `the keys in ${own} are yours, not Slipway's` : "the cluster does not encrypt its Secrets at rest",
    next: own
      ? "change them as docs/how-to/backup.md shows"
      : "add `security: {profile: hardened}` to the Clusterfile's spec, and run `slipway apply -f FILE`",
  });
}

function plan(terms: DesiredCluster, observed: Observed): Draft {
  const findings = new Findings(terms);
  const { live } = observed;
  const clusterId = identifyCluster(terms, observed, findings);
  checkObservable(terms, observed, findings);
  if (live?.state) checkNoUpgrade(live.state, findings);
  else if (live) findings.refuse(INSTALL_UNFINISHED);
  if (live) checkHasKey(live, findings);
  findings.throwIfAny();

  const recipe = required(terms.recipe, "the recipe");
  const masters = gatewaysOf(terms.spec.name, observed).filter(({ node }) => node?.controlPlane);
  const hosts = { staying: masters.map(hostAsItIs), joining: [], leaving: [], dead: [] };
  const keys = new KeyWork(recipe, observed, { hosts, converges: true, rotates: true });
  for (const obstacle of keys.obstacles) findings.refuse(obstacle);
  for (const master of masters) {
    if (!hasUnhealthyEtcd(live, master.address) && factsOf(master)?.brokenParts.length === 0) continue;
    const message = "this master does not work, so its API server could not restart with a new key";
    findings.refuse({ code: "CLUSTER_UNHEALTHY", host: master.address, message, next: "see `slipway status`" });
  }
  findings.throwIfAny();

  const { stages, changes } = inOrder(keys.share(), keys.load(), keys.finish());
  return {
    recipe,
    hostsToRecord: terms.spec.hosts,
    plan: {
      ...SAME_MEMBERS,
      ...{ clusterId, stages, changes },
      warnings: findings.warnings,
      hosts: everyHostAsItIs(observed),
      keepsRecord: true,
    },
  };
}
