import type { V1Node } from "@kubernetes/client-node";
import type { ExtraCapacity, SurgeSettings } from "../../../lib/contracts/types.js";
import { badInput, required, type SlipwayError } from "../../../lib/errors.js";
import { CONFLICT, type KubernetesApi, NOT_FOUND, unlessStatus } from "../access/kubernetes-api.js";
import { isNodeReady, nodeNamed } from "../cluster/nodes.js";
import { isTerminating } from "../cluster/pods.js";
import {
  clusterApi,
  extraGroup,
  isAtRest,
  type Machine,
  type MachineApi,
  type MachineGroup,
  noteOn,
  OWNER_LABEL,
  obstaclesOf,
  openshift,
  type ServedApi,
} from "./machine-apis.js";

const MACHINE_APIS: MachineApi[] = [openshift, clusterApi];

export interface Inventory {
  all: MachineGroup[];
  sources: MachineGroup[];
  extras: MachineGroup[];
  /** The Machines of the extra groups. */
  machines: Machine[];
}

/** Every user may read discovery, so narrow rights are no obstacle. With a Cluster named, only its namespace is read. */
async function discover(
  api: KubernetesApi,
  kind: MachineApi,
  { machineCluster }: SurgeSettings,
): Promise<ServedApi | undefined> {
  const group = await unlessStatus(
    NOT_FOUND,
    api.send<{ versions: { version: string }[] }>("GET", `/apis/${kind.group}`),
  );
  const version = kind.versions.find((each) => group?.versions.some((served) => served.version === each));
  const namespace = kind.namespace ?? (machineCluster.split("/")[0] || undefined);
  return version ? { ...kind, version, namespace } : undefined;
}

/** Returns undefined if the API is not served. Any other failure is an error, and never means "none". */
async function list<T>(
  { custom }: KubernetesApi,
  kind: ServedApi,
  plural: string,
  labelSelector?: string,
): Promise<T[] | undefined> {
  const { group, version, namespace } = kind;
  const query = { group, version, plural, labelSelector };
  const listing = namespace
    ? custom.listNamespacedCustomObject({ ...query, namespace })
    : custom.listClusterCustomObject(query);
  return (await unlessStatus<{ items: T[] }>(NOT_FOUND, listing))?.items;
}

const identityOf = async ({ core }: KubernetesApi): Promise<string> =>
  (await core.readNamespace({ name: "kube-system" })).metadata?.uid ?? "";

function unclearCluster(clusters: string[], { machineCluster }: SurgeSettings): SlipwayError {
  const found = clusters.length > 0 ? `MachineDeployments of ${clusters.join(", ")}` : "no MachineDeployments";
  return badInput({
    code: "MACHINE_CLUSTER_UNCLEAR",
    message: `there are ${found}${machineCluster && `, and none of ${machineCluster}`}`,
    next: "choose one with --machine-cluster or spec.surge.cluster",
  });
}

function chooseCluster(kind: MachineApi, groups: MachineGroup[], settings: SurgeSettings): string {
  const clusters = [...new Set(groups.map(kind.clusterOf))].filter(Boolean).sort();
  if (clusters.includes(settings.machineCluster)) return settings.machineCluster;
  if (clusters.length === 0 || (clusters.length === 1 && !settings.machineCluster)) return clusters[0] ?? "";
  throw unclearCluster(clusters, settings);
}

/** One cluster's machines, in one machine API. */
export class MachinePool {
  private constructor(
    readonly kind: ServedApi,
    private readonly management: KubernetesApi,
    readonly workload: KubernetesApi,
    private readonly scope: { cluster: string; owner: string; settings: SurgeSettings },
  ) {}

  /** If the settings name no machine provider, only a pool that has extra machines left to release is found. */
  static async find(api: KubernetesApi, settings: SurgeSettings): Promise<MachinePool | undefined> {
    const named = MACHINE_APIS.filter(({ provider }) => provider === settings.provider);
    const leftoversOnly = named.length === 0 && !settings.kubeconfig;
    for (const candidate of named.length > 0 ? named : MACHINE_APIS) {
      const kind = await discover(api, candidate, settings);
      if (!kind) continue;
      const own = leftoversOnly ? `${OWNER_LABEL}=${await identityOf(api)}` : undefined;
      const groups = await list<MachineGroup>(api, kind, kind.plural, own);
      if (!groups || (own && groups.length === 0 && !(await list(api, kind, "machines", own))?.length)) continue;
      const cluster = chooseCluster(kind, groups, settings);
      if (!cluster && !own && candidate === clusterApi && settings.machineCluster) throw unclearCluster([], settings);
      const workload = cluster && !own ? await kind.workloadApi(api, cluster) : api;
      const owner = await identityOf(workload);
      if (!settings.kubeconfig && owner !== (await identityOf(api))) {
        throw badInput({
          code: "MACHINE_CLUSTER_UNCLEAR",
          message: `the MachineDeployments of ${cluster} make the nodes of another cluster`,
          next: "name this one with --machine-cluster, or reach that one with --kubeconfig",
        });
      }
      return new MachinePool(kind, api, workload, { cluster, settings, owner });
    }
    return undefined;
  }

  async look(): Promise<Inventory> {
    const { kind, management } = this;
    const { cluster, owner, settings } = this.scope;
    const all = required(await list<MachineGroup>(management, kind, kind.plural), `the list of ${kind.plural}`);
    const ownerOf = ({ metadata }: MachineGroup): string | undefined => metadata.labels?.[OWNER_LABEL];
    const isSource = (group: MachineGroup): boolean =>
      !ownerOf(group) && !isTerminating(group) && kind.clusterOf(group) === cluster && kind.isSource(group, settings);
    return {
      all,
      sources: all.filter((group) => isSource(group) && !isAtRest(group)),
      extras: all.filter((group) => ownerOf(group) === owner),
      machines: required(
        await list<Machine>(management, kind, "machines", `${OWNER_LABEL}=${owner}`),
        "the list of machines",
      ),
    };
  }

  async createExtra(source: MachineGroup, name: string, reservation: string): Promise<void> {
    const { group, version, plural } = this.kind;
    const body = extraGroup(this.kind, source, { name, reservation, owner: this.scope.owner });
    const place = { group, version, plural, namespace: source.metadata.namespace };
    await unlessStatus(CONFLICT, this.management.custom.createNamespacedCustomObject({ ...place, body }));
  }

  async deleteExtra({ metadata: { name, namespace, uid } }: MachineGroup): Promise<void> {
    const { group, version, plural } = this.kind;
    const body = { preconditions: { uid }, propagationPolicy: "Background" };
    const extra = { group, version, plural, namespace, name, body };
    await unlessStatus(NOT_FOUND, this.management.custom.deleteNamespacedCustomObject(extra));
  }

  machinesOf({ metadata }: MachineGroup, { machines }: Inventory): Machine[] {
    return machines.filter(
      (machine) => machine.metadata.labels?.[this.kind.nameLabel] === metadata.name && !isTerminating(machine),
    );
  }

  async nodeOf({ status }: Machine): Promise<V1Node | undefined> {
    const name = status?.nodeRef?.name;
    return name ? nodeNamed(this.workload, name) : undefined;
  }

  /** Readiness comes from the Node itself, since a new group's own counts say 0 of 0 for a while. */
  async describe(extra: MachineGroup, inventory: Inventory): Promise<ExtraCapacity> {
    const verdict = (detail: string, ready = false): ExtraCapacity => ({
      name: extra.metadata.name,
      source: noteOn(extra).source ?? "",
      ready,
      detail,
    });
    const machines = this.machinesOf(extra, inventory);
    const [machine] = machines;
    if (isTerminating(extra)) return verdict("it is being deleted");
    if (!machine) return verdict("it has no Machine");
    if (machines.length > 1)
      return verdict(`it has several Machines: ${machines.map(({ metadata }) => metadata.name).join(", ")}`);
    const [{ name }, { phase = "new", nodeRef }] = [machine.metadata, machine.status ?? {}];
    if (!nodeRef?.name) return verdict(`its Machine ${name} (${phase}) has no Node${obstaclesOf(machine)}`);
    const node = await this.nodeOf(machine);
    const isReady = node !== undefined && isNodeReady(node);
    const fault = node ? ", which is not Ready" : ", which does not exist";
    return verdict(`its Machine ${name} has the Node ${nodeRef.name}${isReady ? "" : fault}`, isReady);
  }
}
