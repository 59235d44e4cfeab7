import { endpointsDigest } from "../../../../../lib/cluster/endpoints.js";
import { settleNode } from "../../../../../lib/cluster/node-settings.js";
import { settingsDigests } from "../../../../../lib/cluster/settings-digests.js";
import { clusterSpecCodec, recipeCodec } from "../../../../../lib/contracts/codecs.js";
import { mattersTo } from "../../../../../services/orchestrator/observe/observe-for.js";
import { planChange } from "../../../../../services/orchestrator/plan/plan-change.js";
import { planDelete } from "../../../../../services/orchestrator/plan/plan-delete.js";

export const at = (number) => `192.0.2.${number}`;
export const host = (number, role, more = {}) => ({
  address: at(number),
  roles: [role],
  labels: {},
  taints: [],
  env: {},
  ...more,
});
export const masters = (...numbers) => numbers.map((number) => host(number, "master"));
export const workers = (...numbers) => numbers.map((number) => host(number, "node"));

/** A stand-in for machines and a cluster, with just the state that the planner reads and that phases change. */
export class ModelCluster {
  machines = new Map();
  nodes = new Map();
  etcd = new Set();
  state = undefined;
  recorded = [];

  constructor(registry = {}) {
    this.recipe = recipeCodec.create({
      cluster: "c",
      imageDigest: "sha256:1",
      rootfs: "/r",
      layers: { amd64: { layers: [] } },
      registry: { ha: true, ...registry },
    });
  }

  machine(address) {
    if (!this.machines.has(address)) this.machines.set(address, { hostname: `h${address.split(".")[3]}` });
    return this.machines.get(address);
  }

  plan(listed, more = {}) {
    const unlisted = this.recorded.filter(({ address }) => !listed.some((each) => each.address === address));
    const spec = clusterSpecCodec.create({
      name: "c",
      hosts: [...listed, ...unlisted],
      registry: this.recipe.registry,
    });
    const nothing = {
      unwanted: [],
      listedEarlier: [],
      problems: [],
      warnings: [],
      file: "Clusterfile",
      hostLines: new Map(),
    };
    const intent = { workflow: "apply", spec, recipe: this.recipe, listed, exact: true, ...nothing, ...more };
    return (intent.workflow === "delete" ? planDelete : planChange)(intent, this.observe(intent));
  }

  apply(listed, more) {
    const draft = this.plan(listed, more);
    this.run(draft);
    return draft.plan;
  }

  run({ plan, hostsToRecord }, stepsAtMost = Number.POSITIVE_INFINITY) {
    this.recorded = hostsToRecord;
    const steps = plan.stages.flatMap((stage) =>
      (stage.hosts.length ? stage.hosts : [""]).map((each) => [stage, each]),
    );
    for (const [stage, address] of steps.slice(0, stepsAtMost)) this.step(stage, plan.hosts[address], plan);
    if (steps.length <= stepsAtMost)
      this.recorded = hostsToRecord.filter(({ address }) => !plan.leavingHosts.includes(address));
  }

  observe(intent) {
    const isServing = (address) =>
      this.machine(address).joined && this.etcd.has(address) && !this.machine(address).down;
    const hosts = new Map();
    const add = (spec, known) => hosts.set(spec.address, { address: spec.address, spec, accessRef: "", known });
    for (const spec of intent.spec.hosts) add(spec, true);
    const observed = { hosts, live: undefined, apiProblems: [] };
    const lookAt = (wanted) => {
      for (const seen of [...hosts.values()].filter(wanted)) seen.observation = this.observeHost(seen.address);
    };
    lookAt(({ spec }) => spec.roles.includes("master"));
    if (![...hosts.keys()].some(isServing)) {
      lookAt(() => true);
      return observed;
    }
    if ([...this.etcd].filter(isServing).length * 2 <= this.etcd.size) {
      return { ...observed, apiProblems: [{ code: "API_UNREACHABLE", message: "no quorum" }] };
    }
    const nodes = [...this.nodes.values()].map((node) => ({
      ...node,
      ready: !!this.machine(node.address).joined && !this.machine(node.address).down,
    }));
    const etcdMembers = [...this.etcd].map((address) => ({ address, healthy: !!isServing(address), learner: false }));
    observed.live = { nodes, etcdMembers, state: this.state };
    for (const node of nodes) {
      if (!hosts.has(node.address))
        add({ ...host(0, node.controlPlane ? "master" : "node"), address: node.address }, false);
      hosts.get(node.address).node = node;
    }
    lookAt(mattersTo(intent, observed));
    return observed;
  }

  observeHost(address) {
    const { down, refuses, hostname, owner, joined = false, master, foreign } = this.machine(address);
    if (down) return { unreachable: { code: "HOST_UNREACHABLE", host: address, message: "no answer" } };
    if (refuses) return { error: { code: "LOGIN_REFUSED", host: address, message: "refused" } };
    const usual = { architecture: "amd64", addresses: [address], missingTools: [], runsSystemd: true };
    const kubernetesFiles = joined || foreign ? ["/etc/kubernetes/kubelet.conf"] : [];
    return { facts: { ...usual, hostname, owner, joined, hasAdminConfig: joined && !!master, kubernetesFiles } };
  }

  step({ phase, topology }, planned, plan) {
    const address = planned?.address;
    const machine = address && this.machine(address);
    const isClusterSide = ["safety-check", "leave-etcd", "delete-node", "node-settings"].includes(phase);
    if (machine?.down && !isClusterSide) throw new Error(`${phase} on ${address}, which is down`);
    if (machine && !machine.owner && phase !== "preflight" && !isClusterSide)
      throw new Error(`${phase} on unmarked ${address}`);
    if (phase === "preflight") machine.owner = { cluster: "c", clusterId: plan.clusterId, rootfs: "/r" };
    if (phase === "api-proxy") machine.endpoints = endpointsDigest(topology.masters, topology.registryHosts, []);
    if (phase === "init" && this.etcd.size > 0) throw new Error("a second cluster was started");
    if (phase === "init" || phase.startsWith("join-")) this.join(address, phase !== "join-worker");
    if (phase === "node-settings") {
      const node = this.nodes.get(address);
      const { roles, labels, taints, scaledUp } = planned;
      Object.assign(node, settleNode(node, planned), {
        record: { roles, labels, taints, scaledUp, endpoints: machine.endpoints },
      });
    }
    if (phase === "save-state") {
      this.state = {
        imageDigest: "sha256:1",
        registryHosts: topology.registryHosts,
        settings: settingsDigests(this.recipe),
      };
    }
    if (phase === "leave-etcd") {
      this.etcd.delete(address);
      const healthy = [...this.etcd].filter((each) => this.machine(each).joined && !this.machine(each).down);
      if (healthy.length * 2 <= this.etcd.size) throw new Error(`quorum was lost with ${address}`);
    }
    if (phase === "reset") machine.joined = false;
    if (phase === "delete-node") this.nodes.delete(address);
    if (phase === "release-host") this.machines.delete(address);
  }

  join(address, master) {
    const machine = this.machine(address);
    if (machine.joined && this.nodes.has(address) && (!master || this.etcd.has(address))) return;
    Object.assign(machine, { joined: true, master });
    if (master) this.etcd.add(address);
    this.nodes.set(address, { name: machine.hostname, address, controlPlane: master, labels: {}, taints: [] });
  }
}
