import { join } from "node:path";
import { setTimeout as delay } from "node:timers/promises";
import { expect, onTestFinished } from "vitest";
import { eventually, start, temporaryFolder } from "../../service/cli/slipway-process.js";
import { writeFiles } from "../write-files.js";
import { StandInMetad } from "./stand-in-metad.js";
import { range, SET, Storaged, statefulSet } from "./storaged.js";

let made = 0;

/** On a real API server with no nodes. It stands in for the StatefulSet controller, the scheduler and the kubelets. */
export class BareStoraged extends Storaged {
  namespace = `graph-${++made}`;
  /** By ordinal: pending, missing, offline (Ready, but with no heartbeat) or lingering (it does not end). */
  fates = {};
  nodeOf = (_ordinal) => "node-a";
  /** Further controllers. */
  controllers = [];

  constructor(readonly api) {
    super();
  }

  get = (path) => this.api.call("GET", path);
  start = (...args) =>
    start(
      this.home,
      ...args,
      "--kubeconfig",
      join(this.home, "kubeconfig"),
      "--metad",
      this.metad.members.map(({ name }) => name).join(),
    );

  async up(replicas, { edit = (_set) => undefined, zones = [], tls = undefined } = {}) {
    const { api, namespace } = this;
    this.home = writeFiles(temporaryFolder(), { kubeconfig: api.kubeconfig });
    const metad = await new StandInMetad().start({ tls });
    this.metad = metad;
    for (const ordinal of range(0, replicas))
      metad.addHosts([this.host(ordinal)], zones[ordinal], metad.hostsIn(zones[ordinal]).length === 0);
    await api.call("POST", "/api/v1/namespaces", { metadata: { name: namespace } });
    const set = statefulSet(namespace, replicas);
    await edit(set);
    await api.call("POST", this.setPath.replace(`/${SET}`, ""), set);
    let isRunning = true;
    const loop = (async () => {
      for (; isRunning; await delay(100)) {
        // An object may change under it, as under any controller.
        for (const reconcile of [() => this.reconcile(), ...this.controllers])
          await reconcile().catch((error) => [404, 409].includes(error.status) || Promise.reject(error));
      }
    })();
    onTestFinished(async () => {
      isRunning = false;
      await loop;
      metad.stop();
      api.intercept = () => undefined;
    });
    await eventually(() => expect(metad.online.size).toBe(replicas));
    this.addSpaces();
    return this;
  }

  async reconcile() {
    const { api, metad } = this;
    const [podsPath, claimsPath] = [this.core("pods"), this.core("persistentvolumeclaims")];
    const [{ spec }, pods, claims] = await Promise.all([
      this.get(this.setPath),
      api.list(podsPath),
      api.list(claimsPath),
    ]);
    const ordinalOf = ({ metadata }) => Number(metadata.name.split("-").at(-1));
    for (const pod of pods) {
      const ordinal = ordinalOf(pod);
      if (ordinal >= spec.replicas) metad.podStops(this.host(ordinal));
      const isDue = ordinal >= spec.replicas ? this.fates[ordinal] !== "lingering" : this.fates[ordinal] === "missing";
      if (isDue) await api.call("DELETE", `${podsPath}/${pod.metadata.name}`, { gracePeriodSeconds: 0 });
    }
    for (const claim of claims.filter(
      (each) => each.metadata.deletionTimestamp && !pods.some((pod) => ordinalOf(pod) === ordinalOf(each)),
    ))
      await api.call("PATCH", `${claimsPath}/${claim.metadata.name}`, {
        metadata: { finalizers: claim.metadata.finalizers.filter((name) => name.startsWith("example")) },
      });
    for (const ordinal of range(0, spec.replicas)) {
      const [name, fate] = [`${SET}-${ordinal}`, this.fates[ordinal]];
      for (const template of spec.volumeClaimTemplates) {
        const claim = `${template.metadata.name}-${name}`;
        if (!claims.some(({ metadata }) => metadata.name === claim))
          await api.call("POST", claimsPath, { metadata: { name: claim }, spec: template.spec });
      }
      const isBeating = !["pending", "missing", "offline"].includes(fate);
      if (!isBeating) metad.online.delete(this.host(ordinal));
      if (fate === "missing") continue;
      const own = { nodeName: this.nodeOf(ordinal), containers: [{ name: "storaged", image: "storaged" }] };
      const pod =
        pods.find((each) => ordinalOf(each) === ordinal) ??
        (await api.call("POST", podsPath, { metadata: { ...spec.template.metadata, name }, spec: own }));
      const isReady = fate === "offline" || (isBeating && metad.heartbeat(this.host(ordinal)));
      const status = {
        phase: fate === "pending" ? "Pending" : "Running",
        conditions: [{ type: "Ready", status: isReady ? "True" : "False" }],
      };
      if (pod.status.phase !== status.phase || pod.status.conditions?.[0].status !== status.conditions[0].status)
        await api.call("PATCH", `${podsPath}/${name}/status`, { status });
    }
  }

  /** Sets the fates, and waits until they have come about. */
  async suffer(fates) {
    this.fates = fates;
    for (const _pass of [1, 2]) await new Promise((resolve) => this.controllers.push(async () => resolve(undefined)));
  }

  /** Nothing may be written to metad or to Kubernetes. Gives the first problem. */
  async refuses(exitCode, replicas, ...flags) {
    const [before, writes] = [this.metad.writes.length, []];
    this.api.intercept = (method, path) => void (method === "GET" || writes.push(path));
    const problem = await this.fails(exitCode, replicas, ...flags);
    expect([...writes, ...this.metad.writes.slice(before)]).toEqual([]);
    return problem;
  }
}
