import { readFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as delay } from "node:timers/promises";
import { vi } from "vitest";
import { parse } from "yaml";

const FINALIZER = "example.com/machine";
export const PODS = "/api/v1/namespaces/default/pods";

const unmet = (type) => ({
  type,
  status: "False",
  reason: "NotReady",
  message: "over quota",
  lastTransitionTime: "2026-01-01T00:00:00Z",
});

/** The two machine APIs, as their makers document them. `failed` and `stuck` are the status of such a Machine. */
export const FLAVOURS = {
  openshift: {
    apiVersion: "machine.openshift.io/v1beta1",
    kind: "MachineSet",
    namespace: "openshift-machine-api",
    crds: { MachineSet: "openshift-machineset", Machine: "openshift-machine" },
    nameLabel: "machine.openshift.io/cluster-api-machineset",
    labels: { "hive.openshift.io/machine-pool": "worker" },
    spec: {},
    failed: { phase: "Failed", errorMessage: "no such size" },
    stuck: { phase: "Provisioning", conditions: [unmet("InstanceExists")] },
    machine: { providerSpec: { value: { size: "large" } }, taints: [{ key: "zone", effect: "PreferNoSchedule" }] },
  },
  "cluster-api": {
    apiVersion: "cluster.x-k8s.io/v1beta2",
    kind: "MachineDeployment",
    namespace: "fleet",
    crds: { MachineDeployment: "capi-machinedeployment", Machine: "capi-machine" },
    nameLabel: "cluster.x-k8s.io/deployment-name",
    labels: { "cluster.x-k8s.io/cluster-name": "east", "topology.cluster.x-k8s.io/owned": "" },
    spec: { clusterName: "east" },
    // In v1beta2 no phase is Failed, and only a provider of the older contract reports a failure at all.
    failed: { phase: "Provisioning", deprecated: { v1beta1: { failureMessage: "no such size" } } },
    stuck: { phase: "Provisioning", conditions: [unmet("InfrastructureReady")] },
    machine: {
      clusterName: "east",
      bootstrap: { dataSecretName: "join" },
      infrastructureRef: { apiGroup: "infra.example.com", kind: "Template", name: "large" },
    },
  },
};

/** The makers' own if SLIPWAY_CRDS names a folder of them, or else one that takes any field. */
function crdOf({ apiVersion, crds }, kind) {
  const [[group, name], plural] = [apiVersion.split("/"), `${kind.toLowerCase()}s`];
  if (process.env.SLIPWAY_CRDS) {
    const crd = parse(readFileSync(join(process.env.SLIPWAY_CRDS, `${crds[kind]}.yaml`), "utf8"));
    crd.spec.versions = crd.spec.versions.flatMap((each) => (each.name === name ? { ...each, storage: true } : []));
    return crd;
  }
  const schema = { openAPIV3Schema: { type: "object", "x-kubernetes-preserve-unknown-fields": true } };
  const versions = [{ name, served: true, storage: true, schema, subresources: { status: {} } }];
  return {
    metadata: { name: `${plural}.${group}` },
    spec: { group, scope: "Namespaced", names: { kind, plural }, versions },
  };
}

/** Stands in for a machine controller, garbage collection and the kubelets. It never fills in a group's status. */
export class MachineController {
  /** How far the Machine of a group gets, by the group's name: none, two, new, Failed, stuck, no-node, not-ready, or undeletable. */
  fates = {};
  isRunning = true;

  constructor(
    readonly flavour,
    readonly management,
    readonly workload,
  ) {
    const base = `/apis/${flavour.apiVersion}/namespaces/${flavour.namespace}`;
    [this.groups, this.machines] = [`${base}/${flavour.kind.toLowerCase()}s`, `${base}/machines`];
  }

  async start() {
    const { flavour, management } = this;
    await management.call("POST", "/api/v1/namespaces", { metadata: { name: flavour.namespace } });
    for (const kind of Object.keys(flavour.crds))
      await management.call("POST", "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", crdOf(flavour, kind));
    await vi.waitFor(() => Promise.all([this.groups, this.machines].map(management.list)), { timeout: 60_000 });
    this.loop = (async () => {
      // An object may change under it, as under any controller.
      for (; this.isRunning; await delay(150))
        await this.reconcile().catch((error) => [404, 409].includes(error.status) || Promise.reject(error));
    })();
    return this;
  }

  async stop() {
    this.isRunning = false;
    await this.loop;
  }

  /** Its own Machines are left out: only extra groups get any. */
  addSource(name, { labels = this.flavour.labels, bare = false, metadata = {}, spec = {} } = {}) {
    const { apiVersion, kind, nameLabel, machine } = this.flavour;
    const own = { ...this.flavour.labels, [nameLabel]: name };
    const template = { spec: machine, ...(!bare && { metadata: { labels: own } }) };
    const selector = bare ? {} : { matchLabels: own };
    return this.management.call("POST", this.groups, {
      ...{ apiVersion, kind, metadata: { name, labels, annotations: { "autoscaler/max": "9" }, ...metadata } },
      spec: { ...this.flavour.spec, replicas: 3, selector, template, ...spec },
    });
  }

  extras = () => this.management.list(`${this.groups}?labelSelector=slipway.io/surge-for`);

  async reconcile() {
    const machines = await this.management.list(this.machines);
    const extras = await this.extras();
    for (const group of extras.filter(({ metadata }) => !metadata.deletionTimestamp)) {
      const wanted = { none: 0, two: 2 }[this.fates[group.metadata.name]] ?? group.spec.replicas;
      const has = machines.filter(({ metadata }) => metadata.ownerReferences[0].uid === group.metadata.uid).length;
      if (has < wanted) await this.createMachine(group);
    }
    for (const machine of machines) {
      const [owner] = machine.metadata.ownerReferences;
      if (machine.metadata.deletionTimestamp) await this.retire(machine, this.fates[owner.name]);
      else if (extras.some(({ metadata }) => metadata.uid === owner.uid))
        await this.provision(machine, this.fates[owner.name]);
      else await this.management.call("DELETE", `${this.machines}/${machine.metadata.name}`);
    }
  }

  createMachine({ apiVersion, kind, metadata: { name, uid }, spec: { template } }) {
    const metadata = {
      ...template.metadata,
      generateName: `${name}-`,
      finalizers: [FINALIZER],
      ownerReferences: [{ apiVersion, kind, name, uid }],
    };
    return this.management.call("POST", this.machines, { apiVersion, kind: "Machine", metadata, spec: template.spec });
  }

  async addNode(name, isReady = true) {
    const status = {
      conditions: [{ type: "Ready", status: isReady ? "True" : "False" }],
      allocatable: { cpu: "2", pods: "110" },
    };
    await this.workload.call("POST", "/api/v1/nodes", { metadata: { name }, status });
    await this.workload.call("PATCH", `/api/v1/nodes/${name}`, { spec: { taints: null } });
  }

  async provision({ metadata: { name }, status }, fate) {
    if (status?.phase || fate === "new") return;
    if (!["Failed", "stuck", "no-node"].includes(fate)) await this.addNode(name, fate !== "not-ready");
    const next = { Failed: this.flavour.failed, stuck: this.flavour.stuck }[fate] ?? {
      phase: "Running",
      nodeRef: { name },
    };
    await this.management.call("PATCH", `${this.machines}/${name}/status`, { status: next });
  }

  /** It cordons and waits, as one does whose evictions are refused. */
  async retire({ metadata: { name } }, fate) {
    const { workload } = this;
    if (fate === "undeletable") return;
    if ((await workload.list(`/api/v1/nodes?fieldSelector=metadata.name=${name}`)).length > 0) {
      await workload.call("PATCH", `/api/v1/nodes/${name}`, { spec: { unschedulable: true } });
      const pods = await workload.list(`/api/v1/pods?fieldSelector=spec.nodeName=${name}`);
      if (pods.some(({ metadata }) => !metadata.annotations?.["kubernetes.io/config.mirror"])) return;
      await workload.call("DELETE", `/api/v1/nodes/${name}`);
    }
    await this.management.call("PATCH", `${this.machines}/${name}`, { metadata: { finalizers: null } });
  }

  /** Leaves no group, Machine, pod or extra Node. */
  async clear() {
    const { management, workload } = this;
    this.fates = {};
    for (const [api, path] of [
      [workload, PODS],
      [management, this.groups],
    ]) {
      for (const { metadata } of await api.list(path))
        await api.call("PATCH", `${path}/${metadata.name}`, { metadata: { finalizers: null } });
      await api.call("DELETE", path, { gracePeriodSeconds: 0 });
    }
    await workload.call("DELETE", "/apis/policy/v1/namespaces/default/poddisruptionbudgets");
    await vi.waitUntil(async () => (await management.list(this.machines)).length === 0, { timeout: 60_000 });
  }
}
