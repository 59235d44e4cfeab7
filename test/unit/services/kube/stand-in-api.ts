import { kubeadmObjects } from "../../../../services/kube/objects/kubeadm-objects.js";

export const NOW = Date.parse("2030-01-01T12:00:00Z");
export const secondsAgo = (seconds) => new Date(NOW - seconds * 1000).toISOString();
const ready = (isReady, seconds = 3600) => ({
  type: "Ready",
  status: isReady ? "True" : "False",
  lastTransitionTime: secondsAgo(seconds),
});

const KINDS = ["ConfigMap", "Secret", "Service", "ServiceAccount", "Deployment", "DaemonSet", "Lease", "Node", "Pod"];
const OTHER_KINDS = ["PersistentVolume", "Role", "RoleBinding", "ClusterRole", "ClusterRoleBinding"];

/** A Kubernetes API in memory that counts its calls, with the objects of a healthy cluster of kubeadm. */
export class StandInApi {
  objects = [];
  calls = 0;
  uids = 0;

  constructor(nodes = 2) {
    const client = new Proxy({}, { get: (_, method) => (request) => this.answer(String(method), request) });
    for (const group of ["core", "apps", "custom", "coordination", "admission", "rbac"]) this[group] = client;
    for (const { kind, namespace, name } of kubeadmObjects("kubelet-config"))
      this.add(kind, namespace, name, { data: {} });
    this.find("ConfigMap", "kubeadm-config").data = { ClusterConfiguration: "kubernetesVersion: v1.34.3" };
    this.find("ConfigMap", "kubelet-config").data = { kubelet: "cgroupDriver: systemd" };
    const labels = { "k8s-app": "kube-dns" };
    const dns = { replicas: 2, selector: { matchLabels: labels }, template: { metadata: { labels } } };
    Object.assign(this.find("Deployment", "coredns"), { spec: dns });
    Object.assign(this.find("Service", "kube-dns"), { spec: { selector: labels } });
    this.remove("DaemonSet", "kube-proxy");
    this.add("ServiceAccount", "net", "net");
    const daemonSets = [this.addDaemonSet("kube-system", "kube-proxy"), this.addPodNetwork("net")];
    for (const { status } of daemonSets) Object.assign(status, { desiredNumberScheduled: nodes, numberReady: nodes });
    for (let number = 0; number < nodes; number++) {
      const addresses = [{ type: "InternalIP", address: `10.0.${number >> 8}.${number % 256}` }];
      const nodeInfo = { kubeletVersion: "v1.34.3", containerRuntimeVersion: "containerd://2" };
      const node = this.add("Node", "", `n${number}`, { status: { addresses, nodeInfo, conditions: [ready(true)] } });
      node.metadata.labels = {
        name: `n${number}`,
        ...(number === 0 && { "node-role.kubernetes.io/control-plane": "" }),
      };
      for (const { metadata } of daemonSets)
        this.addPod(metadata.namespace, metadata.name, `n${number}`, { app: metadata.name }, [metadata]);
    }
    for (const component of ["etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler"])
      this.addPod("kube-system", component, "n0", { tier: "control-plane", component });
    for (const node of ["n0", "n1"]) this.addPod("kube-system", "coredns", node, labels);
    this.add("Lease", "kube-system", "kube-scheduler", { spec: { renewTime: secondsAgo(1) } });
  }

  add(kind, namespace, name, fields = {}) {
    const metadata = { ...fields.metadata, namespace, name, uid: `uid-${this.uids++}` };
    this.objects.push({ ...fields, kind, metadata });
    return this.objects.at(-1);
  }

  addDaemonSet(namespace, name, spec = {}) {
    const fields = { spec: { selector: { matchLabels: { app: name } }, template: { spec } } };
    return this.add("DaemonSet", namespace, name, { ...fields, status: { observedGeneration: 1 } });
  }

  addPodNetwork(name, more = {}) {
    const volumes = [{ name: "config", hostPath: { path: "/etc/cni/net.d" } }];
    return this.addDaemonSet("net", name, { serviceAccountName: name, volumes, ...more });
  }

  addPod(namespace, name, nodeName, labels, ownerReferences = []) {
    const metadata = { labels, ownerReferences, creationTimestamp: secondsAgo(3600) };
    const fields = { metadata, spec: { nodeName, containers: [] }, status: { conditions: [ready(true)] } };
    return this.add("Pod", namespace, `${name}-${nodeName}`, fields);
  }

  /** Makes a pod unready since that many seconds, with its container in this state. */
  fail(pod, seconds, container) {
    pod.status = { conditions: [ready(false, seconds)], containerStatuses: [{ ready: false, ...container }] };
    const owner = this.objects.find(({ metadata }) => metadata.uid === pod.metadata.ownerReferences[0]?.uid);
    if (owner) owner.status.numberReady--;
  }

  setReady(node, isReady, seconds) {
    this.find("Node", node).status.conditions = [ready(isReady, seconds)];
  }

  find = (kind, name) => this.objects.find((each) => each.kind === kind && each.metadata.name === name);

  remove(kind, name) {
    this.objects = this.objects.filter((each) => each.kind !== kind || each.metadata.name !== name);
  }

  async answer(method, { name, namespace, plural, body, labelSelector = "", limit = 1e9, _continue = "0" } = {}) {
    this.calls++;
    const [, verb, named] = /^([a-z]+)(?:Namespaced)?(\w+?)(?:ForAllNamespaces)?$/.exec(method);
    const kind = plural ? [...KINDS, ...OTHER_KINDS].find((each) => `${each.toLowerCase()}s` === plural) : named;
    const all = this.objects.filter(
      (each) => each.kind === kind && (!namespace || each.metadata.namespace === namespace),
    );
    if (verb === "list") {
      const pairs = labelSelector
        .split(",")
        .filter(Boolean)
        .map((pair) => pair.split("="));
      const items = all.filter(({ metadata: { labels = {} } }) =>
        pairs.every(([key, value]) => key in labels && (value === undefined || labels[key] === value)),
      );
      const end = Number(_continue) + limit;
      return {
        items: items.slice(Number(_continue), end),
        metadata: { _continue: end < items.length ? `${end}` : "" },
      };
    }
    const found = all.find(({ metadata }) => metadata.name === (name ?? body.metadata.name));
    const data = body?.stringData && { data: { state: Buffer.from(body.stringData.state).toString("base64") } };
    if (verb === "create" && !found) return this.add(kind, namespace ?? "", body.metadata.name, { ...body, ...data });
    if (verb === "create" || !found) throw Object.assign(new Error(method), { code: found ? 409 : 404 });
    if (verb === "patch") Object.assign(found.spec, body.spec);
    return Object.assign(found, data);
  }
}
