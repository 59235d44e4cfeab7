import { expect, test } from "vitest";
import { describeApiClients, restartWorkload } from "../../../../services/kube/authority/api-clients.js";
import { StandInApi } from "./stand-in-api.js";

const TOKEN = { volumeMounts: [{ mountPath: "/var/run/secrets/kubernetes.io/serviceaccount" }] };

function cluster() {
  const api = Object.assign(new StandInApi(), { objects: [] });
  api.rbac = api.core;
  const bind = (subject, labels) =>
    api.add("ClusterRoleBinding", "", "b", { subjects: [subject], metadata: { labels } });
  // Every cluster has this binding, which lets accounts read the issuer's keys.
  bind({ kind: "Group", name: "system:serviceaccounts" }, { "kubernetes.io/bootstrapping": "rbac-defaults" });
  api.add("RoleBinding", "shop", "b", { subjects: [{ kind: "ServiceAccount", name: "bound" }] });
  const addPod = (name, { namespace = "shop", account = "bound", container = TOKEN, owner } = {}) => {
    const owners = owner ? [{ apiVersion: "apps/v1", controller: true, ...owner }] : [];
    const pod = api.addPod(namespace, name, "n0", { "pod-template-hash": "5d8f" }, owners);
    Object.assign(pod.spec, { serviceAccountName: account, containers: [container] });
    return pod;
  };
  const clients = async () =>
    (await describeApiClients(api)).clients.map(({ title, canRestart, isSystem }) =>
      [title, canRestart && "rolls", isSystem && "system"].filter(Boolean).join(" "),
    );
  return { api, bind, addPod, clients };
}

test("only a running pod that mounts the CA, and whose account has rights, uses the API", async () => {
  const { bind, addPod, clients } = cluster();
  bind({ kind: "Group", name: "system:serviceaccounts:ci" });
  addPod("bound");
  addPod("by-group", { namespace: "ci", account: "default" });
  addPod("unbound", { account: "default" });
  addPod("namesake", { namespace: "other" });
  addPod("no-token", { container: {} });
  addPod("ended").status.phase = "Succeeded";
  expect(await clients()).toEqual(["Pod ci/by-group-n0", "Pod shop/bound-n0"]);
});

test("a workload can be restarted only if a new template replaces all its pods", async () => {
  const { api, bind, addPod, clients } = cluster();
  const add = (kind, name, spec = {}, owner = { kind, name }) => {
    api.add(kind, "shop", name, { spec: { selector: {}, template: {}, ...spec } });
    for (const pod of ["one", "two"]) addPod(`${name}-${pod}`, { owner });
  };
  add("Deployment", "web", {}, { kind: "ReplicaSet", name: "web-5d8f" });
  add("Deployment", "paused", { paused: true }, { kind: "ReplicaSet", name: "paused-5d8f" });
  add("StatefulSet", "canary", { updateStrategy: { rollingUpdate: { partition: 2 } } });
  add("DaemonSet", "by-hand", { updateStrategy: { type: "OnDelete" } });
  add("StatefulSet", "foreign", {}, { apiVersion: "apps.kruise.io/v1", kind: "StatefulSet", name: "foreign" });
  api.addPodNetwork("net");
  bind({ kind: "ServiceAccount", namespace: "net", name: "bound" });
  addPod("net", { namespace: "net", owner: { kind: "DaemonSet", name: "net" } });
  expect(await clients()).toEqual([
    ...["DaemonSet net/net rolls system", "DaemonSet shop/by-hand"],
    ...["Deployment shop/paused", "Deployment shop/web rolls"],
    ...["StatefulSet shop/canary", "StatefulSet.apps.kruise.io shop/foreign"],
  ]);
});

test("a DaemonSet is rolled on the other nodes when one turns out to be down only after its restart has begun", async () => {
  const api = new StandInApi(3);
  const pods = [0, 1, 2].map((number) => api.find("Pod", `kube-proxy-n${number}`));
  for (const { metadata } of pods)
    metadata.ownerReferences = [{ apiVersion: "apps/v1", kind: "DaemonSet", name: "kube-proxy", controller: true }];
  const [answer, deleted] = [api.answer.bind(api), []];
  // As the real controller does, this one replaces only deleted pods while the dead node's is unavailable.
  api.answer = (method, request) => {
    if (method === "patchNamespacedDaemonSet") {
      api.setReady("n2", false);
      pods[2].status.conditions = [];
    }
    if (method === "deleteNamespacedPod") {
      deleted.push(request.name);
      api.find("Pod", request.name).metadata.annotations = api.find(
        "DaemonSet",
        "kube-proxy",
      ).spec.template.metadata.annotations;
    }
    return answer(method, request);
  };
  const step = { confirm: async () => undefined, note: () => undefined, remainingMs: 20_000 };
  const owner = { kind: "DaemonSet", namespace: "kube-system", name: "kube-proxy" };
  await restartWorkload(step, api, { owner, title: "DaemonSet kube-system/kube-proxy", selector: {} }, "now");
  expect(deleted).toEqual(["kube-proxy-n0", "kube-proxy-n1"]);
});
