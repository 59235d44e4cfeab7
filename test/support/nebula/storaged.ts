import { expect } from "vitest";
import { BUSYBOX } from "../workloads.js";

export const SET = "graph-storaged";
export const TEMPLATES = ["data", "log"];
export const range = (from, to) => Array.from({ length: to - from }, (_, index) => from + index);

export function statefulSet(namespace, replicas, container = {}) {
  const labels = { app: SET };
  const metad = range(0, 3).map((index) => `graph-metad-${index}.graph-metad.$(NAMESPACE).svc.cluster.local:9559`);
  const env = [{ name: "NAMESPACE", valueFrom: { fieldRef: { fieldPath: "metadata.namespace" } } }];
  const claim = {
    accessModes: ["ReadWriteOnce"],
    storageClassName: "local",
    resources: { requests: { storage: "1Mi" } },
  };
  const storaged = {
    ...{ name: "storaged", image: BUSYBOX, env, args: ["nebula-storaged", `--meta_server_addrs=${metad}`] },
    volumeMounts: TEMPLATES.map((name) => ({ name, mountPath: `/${name}` })),
    ...container,
  };
  return {
    ...{ apiVersion: "apps/v1", kind: "StatefulSet", metadata: { name: SET, namespace } },
    spec: {
      ...{
        replicas,
        serviceName: `${SET}-headless`,
        podManagementPolicy: "Parallel",
        selector: { matchLabels: labels },
      },
      template: { metadata: { labels }, spec: { containers: [storaged] } },
      volumeClaimTemplates: TEMPLATES.map((name) => ({ metadata: { name }, spec: claim })),
    },
  };
}

/** A storaged under test. Its kinds give `namespace`, `metad`, `get`, and `start`, which starts the CLI. */
export class Storaged {
  host = (ordinal) => `${SET}-${ordinal}.${SET}-headless.${this.namespace}.svc.cluster.local:9779`;
  hosts = (from, to) => range(from, to).map(this.host);
  core = (kind) => `/api/v1/namespaces/${this.namespace}/${kind}`;

  get setPath() {
    return `/apis/apps/v1/namespaces/${this.namespace}/statefulsets/${SET}`;
  }

  addSpaces() {
    for (const [name, partitions, copies] of [
      ["people", 10, 3],
      ["città", 7, 1],
      ["roads", 5, 3],
    ])
      this.metad.createSpace(name, partitions, copies);
  }

  begin = (replicas, ...flags) =>
    this.start(
      "storage",
      "scale",
      `${this.namespace}/${SET}`,
      "--replicas",
      String(replicas),
      "--yes",
      "--json",
      ...flags,
    );

  /** Gives what it printed as JSON, with all that it said besides. */
  async ends(running, expected = 0) {
    const { code, stdout, stderr } = await running.ended;
    expect(code, stderr + stdout).toBe(expected);
    return { ...JSON.parse(stdout), said: stderr };
  }

  scale = (replicas, ...flags) => this.ends(this.begin(replicas, ...flags));

  /** Gives the first problem. */
  async fails(exitCode, replicas, ...flags) {
    const outcome = await this.ends(this.begin(replicas, ...flags), exitCode);
    return (outcome.error ?? outcome).problems[0];
  }

  replicas = async () => (await this.get(this.setPath)).spec.replicas;

  /** By name: whether it is marked as spent. */
  async claims() {
    const { items } = await this.get(this.core("persistentvolumeclaims"));
    const own = items.filter(({ metadata }) => metadata.name.includes(SET));
    return Object.fromEntries(
      own.map(({ metadata }) => [metadata.name, Boolean(metadata.annotations?.["slipway.io/storage-removed"])]),
    );
  }

  /** Kubernetes and metad agree on the size, every space is even, and no stopped pod has ever held a partition. */
  async expectBalanced(count) {
    const { metad } = this;
    const pods = (await this.get(`${this.core("pods")}?labelSelector=app=${SET}`)).items;
    expect([await this.replicas(), pods.length, [...metad.hosts.keys()].sort()]).toEqual([
      count,
      count,
      this.hosts(0, count),
    ]);
    expect(metad.losses).toEqual([]);
    for (const space of metad.spaces) {
      const loads = this.hosts(0, count).map((host) => metad.copiesOn(host, [space]));
      expect(loads.reduce((sum, load) => sum + load)).toBe(space.parts.length * space.replicaFactor);
      expect(Math.max(...loads) - Math.min(...loads), `${space.name}: ${loads}`).toBeLessThanOrEqual(1);
      const led = this.hosts(0, count).map((host) => space.parts.filter(({ leader }) => leader === host).length);
      expect(Math.max(...led) - Math.min(...led), `${space.name}'s leaders: ${led}`).toBeLessThanOrEqual(2);
    }
  }
}
