import type { Certificate, ClusterSpec, LiveCluster, Problem } from "../../../lib/contracts/types.js";
import { failed, type ProblemFields, problem } from "../../../lib/errors.js";
import type { ServiceContext } from "../../../lib/service/service-context.js";
import { addressProblems, NEW_ADDRESS_ADVICE } from "./moved-hosts.js";
import { certificatesOf, loginProblemsOf, type Observed } from "./observed.js";
import { Observer } from "./observer.js";

export const INSTALL_UNFINISHED: ProblemFields = {
  code: "INSTALL_UNFINISHED",
  message: "the cluster's install has not finished",
  next: "finish it with `slipway apply -f FILE`",
};

function describe(certificates: Certificate[]): Problem[] {
  const [first] = certificates.toSorted((a, b) => a.expiresAt.localeCompare(b.expiresAt));
  if (!first) return [];
  const { host, name, daysLeft, expiresAt, authority } = first;
  const others = certificates.length > 1 ? `, and ${certificates.length - 1} more are due` : "";
  return [
    problem({
      code: daysLeft < 0 ? "CERTIFICATE_EXPIRED" : "CERTIFICATE_EXPIRING",
      host,
      message: `the certificate ${name} ${daysLeft < 0 ? "expired" : "expires"} at ${expiresAt}${others}`,
      next: authority ? "Slipway cannot replace a CA; move the workload to a new cluster" : "run `slipway cert renew`",
    }),
  ];
}

/** Reports each host whose certificates have fewer days left than this. An expiring CA is a problem of its own. */
export function certificateProblems({ hosts }: Observed, days: number): Problem[] {
  return [...hosts.values()].flatMap((host) => {
    const due = certificatesOf(host).filter(({ daysLeft }) => daysLeft < days);
    return [
      ...describe(due.filter(({ authority }) => !authority)),
      ...describe(due.filter(({ authority }) => authority)),
    ];
  });
}

/** Returns the live cluster for a call that only looks at it, or throws what the hosts show of why the API is down. */
export function requireLive(cluster: string, observed: Observed): LiveCluster {
  const { live, apiProblems, hosts } = observed;
  if (live) return live;
  const unreachable = loginProblemsOf(hosts.values());
  // If an address has changed, the API's own errors would only distract from that cause.
  const moved = addressProblems(cluster, observed);
  if (moved.length > 0) throw failed(...moved, ...unreachable);
  const next = `bring a master back, or run \`slipway restore\`; ${NEW_ADDRESS_ADVICE}, which also installs a cluster that is not there`;
  const noMaster = { code: "CLUSTER_UNOBSERVABLE", message: `no working master of ${cluster} was found`, next };
  throw failed(
    ...certificateProblems(observed, 0),
    ...(apiProblems.length > 0 ? apiProblems : [noMaster]),
    ...unreachable,
  );
}

/** Looks at the masters and the API, and throws if the API does not answer. */
export async function findLiveCluster(
  context: ServiceContext,
  spec: ClusterSpec,
): Promise<{ observer: Observer; live: LiveCluster }> {
  const observer = new Observer(context, spec);
  await observer.findCluster();
  return { observer, live: requireLive(spec.name, observer.observed) };
}
