import { readFileSync } from "node:fs";
import { join } from "node:path";
import { vi } from "vitest";
import { parse } from "yaml";
import { ACROSS_ZONES, FAILED, FINISHED, LEADERS } from "./meta-model.js";
import { SET } from "./storaged.js";

const [GROUP, VERSION] = ["apps.nebula-graph.io", "v1alpha1"];
const fromMakers = (name) =>
  process.env.SLIPWAY_CRDS && parse(readFileSync(join(process.env.SLIPWAY_CRDS, `${name}.yaml`), "utf8"));

/** The makers' own if SLIPWAY_CRDS names a folder that has it, or else one that takes any field. */
export async function installCrd(api) {
  const schema = { openAPIV3Schema: { type: "object", "x-kubernetes-preserve-unknown-fields": true } };
  const versions = [{ name: VERSION, served: true, storage: true, schema, subresources: { status: {} } }];
  const spec = {
    group: GROUP,
    scope: "Namespaced",
    names: { kind: "NebulaCluster", plural: "nebulaclusters" },
    versions,
  };
  const crd = fromMakers("nebulacluster") || { metadata: { name: `nebulaclusters.${GROUP}` }, spec };
  await api.call("POST", "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", crd);
  await vi.waitFor(() => api.list(`/apis/${GROUP}/${VERSION}/nebulaclusters`), { timeout: 60_000 });
}

/** Stands in for nebula-operator's scaling of storaged. Like it, it checks nothing, and reports `Running` early. */
export class StandInOperator {
  /** While set, the StatefulSet is not written. */
  isLate = false;

  constructor(readonly storaged) {
    this.path = `/apis/${GROUP}/${VERSION}/namespaces/${storaged.namespace}/nebulaclusters/graph`;
  }

  read = () => this.storaged.get(this.path);
  patch = (patch) => this.storaged.api.call("PATCH", this.path, patch);

  /** Makes the resource, as the owner of this StatefulSet. */
  async own(set) {
    const { spec = { storaged: {} } } = fromMakers("nebulacluster-sample") || {};
    spec.storaged.replicas = set.spec.replicas;
    const [apiVersion, kind, name] = [`${GROUP}/${VERSION}`, "NebulaCluster", "graph"];
    const { metadata } = await this.storaged.api.call("POST", this.path.replace(/\/graph$/, ""), {
      apiVersion,
      kind,
      metadata: { name },
      spec,
    });
    set.metadata.ownerReferences = [{ apiVersion, kind, name, uid: metadata.uid, controller: true }];
    this.storaged.controllers.push(() => this.reconcile());
  }

  async reconcile() {
    const { api, setPath } = this.storaged;
    const [{ metadata, spec, status }, current] = [await this.read(), await this.storaged.replicas()];
    const own = { phase: "Running", removedSpaces: [], balancedSpaces: [], ...status?.storaged };
    const { replicas, enableAutoBalance } = spec.storaged;
    let isThrough = true;
    if (this.isLate && own.phase === "Running" && this.emptied) isThrough = false;
    else if (own.phase === "ScaleIn" || (replicas < current && !this.emptied))
      isThrough = await this.scaleIn(own, current, replicas);
    else if (replicas > current || own.phase === "ScaleOut") this.scaleOut(own, current, replicas, enableAutoBalance);
    const stored = { ...own, lastBalanceJob: own.lastBalanceJob ?? null };
    await api.call("PATCH", `${this.path}/status`, {
      status: { observedGeneration: metadata.generation, storaged: stored },
    });
    if (isThrough && !this.isLate && replicas !== current) {
      await api.call("PATCH", setPath, { spec: { replicas } });
      this.emptied = false;
    }
    const claims = this.storaged.core("persistentvolumeclaims");
    for (const { metadata: claim } of await api.list(claims)) {
      if (this.doomed?.some((ordinal) => ordinal >= current && claim.name.endsWith(`${SET}-${ordinal}`)))
        await api.call("DELETE", `${claims}/${claim.name}`);
    }
  }

  hasRun(own, { id: spaceID }, paras) {
    const { metad } = this.storaged;
    if (own.lastBalanceJob?.spaceID !== spaceID)
      own.lastBalanceJob = { spaceID, jobID: metad.addJob(spaceID, ACROSS_ZONES, paras).id };
    const { id, status } = metad.job(spaceID, own.lastBalanceJob.jobID);
    if (status === FAILED) metad.recoverJobs(spaceID, [id]);
    return status === FINISHED;
  }

  finish = (own) =>
    Object.assign(own, { phase: "Running", removedSpaces: [], balancedSpaces: [], lastBalanceJob: undefined });

  scaleOut(own, current, replicas, balances) {
    const { metad, hosts } = this.storaged;
    if (own.phase !== "ScaleOut") metad.addHosts(hosts(current, replicas));
    own.phase = "ScaleOut";
    if (metad.online.size < replicas) return;
    for (const space of balances ? metad.spaces.filter(({ id }) => !own.balancedSpaces.includes(id)) : []) {
      if (!this.hasRun(own, space, [])) return;
      metad.addJob(space.id, LEADERS);
      own.balancedSpaces.push(space.id);
    }
    this.finish(own);
  }

  async scaleIn(own, current, replicas) {
    const { metad, hosts } = this.storaged;
    const leaving = hosts(replicas, current);
    own.phase = "ScaleIn";
    for (const space of metad.spaces.filter(({ id }) => !own.removedSpaces.includes(id))) {
      if (
        !this.hasRun(
          own,
          space,
          leaving.map((host) => host.replace(/(.*):/, '"$1":')),
        )
      )
        return false;
      own.removedSpaces.push(space.id);
    }
    if (!this.forgetsToDrop) metad.dropHosts(leaving);
    for (const { id } of metad.spaces) metad.addJob(id, LEADERS);
    Object.assign(this, { emptied: true, doomed: leaving.map((_, index) => replicas + index) });
    return Boolean(this.finish(own));
  }
}
