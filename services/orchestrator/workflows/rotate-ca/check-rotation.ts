import type { CaStage } from "../../../../lib/cluster/authority.js";
import { flagsOf } from "../../../../lib/cluster/hardening.js";
import { type Document, mapAt } from "../../../../lib/cluster/kubeadm-settings.js";
import { isMaster } from "../../../../lib/cluster/node-settings.js";
import type { ApiClient } from "../../../../lib/contracts/types.js";
import type { DesiredCluster } from "../../cluster/desired-cluster.js";
import type { Findings } from "../../cluster/findings.js";
import { factsOf, gatewaysOf, isIntact, type Observed, type SeenHost } from "../../cluster/observed.js";
import { authorityOf } from "../../planning/authority.js";
import { hostAsItIs } from "../../planning/draft.js";

/** With one of these flags, a component takes its CA or its certificate from a file that Slipway does not know. */
const OWN_FILE_FLAGS: RegExp =
  /^((client|root)-ca-file|tls-cert-file|cluster-signing-.*-file|kubelet-client-certificate)$/;

export function checkUsualFiles(
  settings: Document,
  masters: SeenHost[],
  isUnderWay: boolean,
  findings: Findings,
): void {
  const refuse = (message: string, host = ""): void =>
    findings.refuse({ code: "CA_NOT_ROTATABLE", host, message, next: "undo that, or rotate the CA by hand" });
  for (const component of ["apiServer", "controllerManager"]) {
    const names = Object.keys(flagsOf(mapAt(settings, component)));
    for (const name of names.filter((each) => OWN_FILE_FLAGS.test(each)))
      refuse(`kubeadm's settings have ${component}.extraArgs.${name}, whose file Slipway would not change`);
  }
  for (const master of masters) {
    const { hasKey = false, trusted = [] } = authorityOf(master) ?? {};
    if (!hasKey) refuse("this master lacks the CA's key, as it does with an external CA", master.address);
    else if (trusted.length > 1 && !isUnderWay) refuse("this master's ca.crt has several certificates", master.address);
  }
}

export interface Nodes {
  masters: SeenHost[];
  workers: SeenHost[];
}

/** Sorts out the nodes that the plan works on, and says what becomes of the others. */
export function sortNodes(
  { spec }: DesiredCluster,
  observed: Observed,
  { clusterId, cutsOff, hasExpired }: { clusterId: string; cutsOff: boolean; hasExpired: boolean },
  findings: Findings,
): Nodes {
  const nodes: Nodes = { masters: [], workers: [] };
  const gateways = gatewaysOf(spec.name, observed);
  for (const host of observed.hosts.values()) {
    const [{ address, node, observation }, facts] = [host, factsOf(host)];
    if (observed.live ? !node : !observation || (facts && facts.owner?.clusterId !== clusterId)) continue;
    const asMaster = node?.controlPlane || isMaster(hostAsItIs(host));
    const isUsable = facts?.owner?.clusterId === clusterId && isIntact(facts) && (!asMaster || gateways.includes(host));
    if (isUsable) {
      nodes[asMaster ? "masters" : "workers"].push(host);
      continue;
    }
    const { message: output = "" } = observation?.unreachable ?? observation?.error ?? {};
    const leftOut = { code: "CA_MISSES_NODE", host: address, output };
    // Under an expired CA a master can do no harm, and cannot be removed either.
    if (asMaster && !hasExpired) {
      const message = "Slipway cannot work on this master, which would go on serving and publishing the old CA";
      findings.refuse({
        ...leftOut,
        message,
        next: "bring it back or repair it, or remove it with `slipway scale-down`",
      });
    } else if (node && !node.record) {
      const message = "Slipway did not join this node, so it loses the API when the API servers switch to the new CA";
      findings.warn({ ...leftOut, message, next: "give it the new ca.crt after the stage trust, or join it again" });
    } else if (node?.ready && cutsOff) {
      const message = "this worker runs, but Slipway cannot work on it, so the new CA would cut it off from the API";
      findings.refuse({ ...leftOut, message, next: "repair it, or remove it with `slipway scale-down`" });
    } else {
      const next = asMaster
        ? "once it is back, run `slipway cert rotate-ca` again"
        : "once it is back, run the command that `slipway status` names";
      findings.warn({
        ...leftOut,
        message: "this node keeps the old CA, and cannot use the API without the new",
        next,
      });
    }
  }
  return nodes;
}

const TITLES_SHOWN = 50;

export function listOf(clients: ApiClient[]): string {
  const titles = clients.slice(0, TITLES_SHOWN).map(({ title }) => title);
  return `${titles.join(", ")}${clients.length > titles.length ? ` and ${clients.length - titles.length} more` : ""}`;
}

export function warnOfInterruptions(restarted: ApiClient[], findings: Findings): void {
  const stopping = restarted.filter(({ stopsToRestart }) => stopsToRestart);
  if (stopping.length === 0) return;
  findings.warn({
    code: "WORKLOAD_INTERRUPTED",
    message: `these have no pod for a while when they restart: ${listOf(stopping)}`,
    next: "to choose the moment yourself, give `--keep-pods --stop-after trust`",
  });
}

/** Says what stops working in the stages that the plan has. */
export function warnOfLosses(stages: CaStage[], isAtOnce: boolean, left: ApiClient[], findings: Findings): void {
  const warn = (code: string, message: string, next: string): void => findings.warn({ code, message, next });
  const switches = stages.includes("switch") || isAtOnce;
  if (left.length > 0 && (switches || stages.includes("trust")))
    warn(
      "PODS_KEEP_OLD_CA",
      `Slipway does not restart these, whose pods lose the API once it has a certificate of the new CA: ${listOf(left)}`,
      stages.includes("trust")
        ? "restart them after the stage trust, for which `--stop-after trust` leaves time"
        : `restart them ${isAtOnce ? "afterwards" : "first"}`,
    );
  if (switches && (stages.includes("trust") || isAtOnce))
    warn(
      "KUBECONFIGS_EXPIRE",
      "every kubeconfig and every copy of the CA outside the cluster stops working",
      isAtOnce
        ? "hand out new ones from `slipway kubeconfig`"
        : "hand out new ones from `slipway kubeconfig`; to do that before the old ones stop, give `--stop-after trust`",
    );
  else if (switches)
    warn(
      "KUBECONFIGS_EXPIRE",
      "kubeconfigs and copies of the CA from before the end of the stage trust stop working",
      "first hand out new ones from `slipway kubeconfig`",
    );
  if (stages.includes("finish"))
    warn(
      "OLD_CA_DROPPED",
      "the cluster accepts no certificate of the old CA any more, also none that it signed for a CertificateSigningRequest",
      "have those signed again, and take a new backup: an earlier one still restores, but brings the old CA back",
    );
}
