// Problems that planners and reports both state. They follow from what was observed, and need no connection.
import { KUBELET_CONFIG } from "../../../lib/cluster/kubelet-edits.js";
import type { Certificate, Problem } from "../../../lib/contracts/types.js";
import { type ProblemFields, problem } from "../../../lib/errors.js";
import { certificatesOf, factsOf, gatewaysOf, healthOf, isIntact, type Observed, type SeenHost } from "./observed.js";

export const INSTALL_UNFINISHED: ProblemFields = {
  code: "INSTALL_UNFINISHED",
  message: "the cluster's install has not finished",
  next: "finish it with `slipway apply -f FILE`",
};

const adviceForAuthority = (name: string): string =>
  name === "ca" ? "run `slipway cert rotate-ca`" : "Slipway cannot replace this CA; move the workload to a new cluster";

function describeDue(certificates: Certificate[]): Problem[] {
  const [first] = certificates.toSorted((a, b) => a.expiresAt.localeCompare(b.expiresAt));
  if (!first) return [];
  const { host, name, daysLeft, expiresAt, authority } = first;
  const others = certificates.length > 1 ? `, and ${certificates.length - 1} more are due` : "";
  return [
    problem({
      code: daysLeft < 0 ? "CERTIFICATE_EXPIRED" : "CERTIFICATE_EXPIRING",
      host,
      message: `the certificate ${name} ${daysLeft < 0 ? "expired" : "expires"} at ${expiresAt}${others}`,
      next: authority ? adviceForAuthority(name) : "run `slipway cert renew`",
    }),
  ];
}

const EXTERNAL_ADVICE = "get a new one from etcd's CA, and replace it in spec.hostConfig.files or on each master";

/** Reports each host whose certificates have fewer days left than this. An expiring CA is a problem of its own. */
export function certificateProblems({ hosts }: Observed, days: number): Problem[] {
  return [...hosts.values()].flatMap((host) => {
    const due = certificatesOf(host).filter(({ daysLeft }) => daysLeft < days);
    const own = due.filter(({ name }) => !name.startsWith("external-etcd"));
    return [
      ...describeDue(own.filter(({ authority }) => !authority)),
      ...describeDue(own.filter(({ authority }) => authority)),
      ...describeDue(due.filter((each) => !own.includes(each))).map((each) => ({ ...each, next: EXTERNAL_ADVICE })),
    ];
  });
}

export const isStaticPod = (path: string): boolean => /^\/etc\/kubernetes\/manifests\/(etcd|kube-.*)\.yaml$/.test(path);

/** The API needs these two static pods, and does without the other two. */
export const servesApi = (path: string): boolean => isStaticPod(path) && /\/(etcd|kube-apiserver)\.yaml$/.test(path);

/** The API answers, but has no binding for the group of admin.conf, which kubeadm uses from Kubernetes 1.29. */
export const deniesAdmin = (apiProblems: Problem[]): boolean =>
  apiProblems.some(({ output }) => output.includes('User "kubernetes-admin" cannot '));

/** What a master itself shows of why its API server does not answer. */
export function controlPlaneFaults(master: SeenHost): string[] {
  const { missingFiles = [], handEditedFiles = [], lostHardeningFiles = [] } = healthOf(master) ?? {};
  const stopped = factsOf(master)?.brokenParts.filter((part) => ["container-runtime", "kubelet"].includes(part)) ?? [];
  return [
    ...missingFiles.filter((path) => servesApi(path) || path === KUBELET_CONFIG).map((path) => `${path} is missing`),
    ...lostHardeningFiles.map((path) => `${path} is missing`),
    ...handEditedFiles.filter(servesApi).map((path) => `${path} was edited by hand`),
    ...stopped.map((part) => `${part} is stopped`),
  ];
}

/** The causes of an unreachable API that `slipway repair` removes, so that nobody restores a backup for them. */
export function repairableOutages(cluster: string, observed: Observed, apiProblems: Problem[]): Problem[] {
  const next = "run `slipway repair`";
  const damaged = gatewaysOf(cluster, observed).flatMap((master) => {
    const facts = factsOf(master);
    const faults = facts && isIntact(facts) ? controlPlaneFaults(master) : [];
    return faults.length > 0
      ? problem({ code: "CONTROL_PLANE_DAMAGED", host: master.address, message: faults.join(", "), next })
      : [];
  });
  const message =
    "the API server denies its administrator, as it does without the ClusterRoleBinding kubeadm:cluster-admins";
  return deniesAdmin(apiProblems) ? [problem({ code: "ADMIN_DENIED", message, next }), ...damaged] : damaged;
}
