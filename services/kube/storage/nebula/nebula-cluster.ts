import type { V1CustomResourceDefinition, V1ObjectMeta } from "@kubernetes/client-node";
import type { MetadTls, StorageGoal } from "../../../../lib/contracts/types.js";
import { type ProblemFields, refused, transient } from "../../../../lib/errors.js";
import { CRDS, FORBIDDEN, unlessStatus } from "../../access/kubernetes-api.js";
import { isEven, ordinalsFrom } from "../database/check-placement.js";
import type { Operator, OperatorState, Placement } from "../database/database.js";
import { ordinalsBelow, type Workload } from "../database/workload.js";

const KIND = "NebulaCluster";
const API = { group: "apps.nebula-graph.io", version: "v1alpha1", plural: "nebulaclusters" };
const HA_MODE = "nebula-graph.io/ha-mode";
const HA_REPLICAS = 3;
export const DELETION_MARK = "nebula-graph.io/pvc-defer-deleting";

interface Resource {
  metadata: V1ObjectMeta;
  spec: {
    suspend?: boolean;
    storaged?: { replicas?: number; enableAutoBalance?: boolean };
    sslCerts?: Partial<
      Record<"caSecret" | "caCert" | "clientSecret" | "clientCert" | "clientKey" | "serverName", string>
    > & { insecureSkipVerify?: boolean };
  };
  status?: {
    observedGeneration?: number;
    storaged?: {
      phase?: string;
      removedSpaces?: number[];
      balancedSpaces?: number[];
      lastBalanceJob?: { spaceID?: number; jobID?: number };
    };
  };
}

function isIdle({ metadata, status }: Resource): boolean {
  const { phase, removedSpaces = [], balancedSpaces = [], lastBalanceJob } = status?.storaged ?? {};
  const hasWork = removedSpaces.length + balancedSpaces.length > 0 || Boolean(lastBalanceJob?.jobID);
  return status?.observedGeneration === metadata.generation && phase === "Running" && !hasWork;
}

/** nebula-operator's custom resource. Slipway writes only its spec. */
export class NebulaCluster implements Operator {
  readonly resource: string;

  private constructor(
    private readonly workload: Workload,
    private readonly name: string,
  ) {
    this.resource = `${KIND} ${workload.namespace}/${name}`;
  }

  static owning(workload: Workload): NebulaCluster | undefined {
    const owner = workload.set.metadata?.ownerReferences?.find(({ controller }) => controller);
    if (!owner) return undefined;
    if (owner.kind === KIND && owner.apiVersion.startsWith(`${API.group}/`))
      return new NebulaCluster(workload, owner.name);
    const message = `${workload.title} is run by the ${owner.kind} ${owner.name}, which would undo any change`;
    throw refused({ code: "UNKNOWN_OPERATOR", message, next: "scale it through that resource" });
  }

  async look({ spaces }: Placement): Promise<OperatorState> {
    const resource = await this.read();
    const {
      phase = "no phase",
      removedSpaces = [],
      balancedSpaces = [],
      lastBalanceJob: job,
    } = resource.status?.storaged ?? {};
    const named = (ids: unknown[]): string =>
      ids.map((id) => spaces.find((space) => space.id === id)?.name ?? id).join(", ");
    const status = [
      phase,
      removedSpaces.length > 0 && `drained ${named(removedSpaces)}`,
      balancedSpaces.length > 0 && `balanced ${named(balancedSpaces)}`,
      job?.jobID && `job ${job.jobID} in ${named([job.spaceID])}`,
    ];
    const { replicas = 1, enableAutoBalance: balances = false } = resource.spec.storaged ?? {};
    return { replicas, balances, isIdle: isIdle(resource), status: status.filter(Boolean).join("; ") };
  }

  async obstacles(
    { replicas: target, balance, deleteClaims }: StorageGoal,
    placement: Placement,
  ): Promise<ProblemFields[]> {
    const { workload } = this;
    const [resource, state, pods] = [await this.read(), await this.look(placement), await workload.pods()];
    const faults: ProblemFields[] = [];
    const refuseIf = (isSo: boolean | undefined, code: string, what: string, next: string): void => {
      if (isSo) faults.push({ code, message: `${this.resource}: ${what}`, next });
    };
    refuseIf(
      await this.isTooOld(),
      "OPERATOR_TOO_OLD",
      "its operator is too old to record drained spaces, and may remove replicas without draining them",
      "upgrade nebula-operator",
    );
    const isBusy = !state.isIdle || state.replicas !== workload.replicas;
    refuseIf(resource.spec.suspend, "OPERATOR_SUSPENDED", "it is suspended", "unset spec.suspend");
    refuseIf(
      isBusy,
      "OPERATOR_BUSY",
      `the operator is busy scaling to ${state.replicas} replicas (${state.status})`,
      `wait for it, as with --replicas ${state.replicas}`,
    );
    if (isBusy) return faults;
    const registered = ordinalsFrom(placement.members, 0);
    refuseIf(
      registered.join() !== ordinalsBelow(workload.replicas).join(),
      "STORAGE_HOSTS_DIFFER",
      `it has ${workload.replicas} replicas, but metad has ${workload.podNames(registered)}`,
      "make them agree with ADD HOSTS or DROP HOSTS: the operator cannot",
    );
    refuseIf(
      balance && target === workload.replicas && !placement.spaces.every(isEven),
      "OPERATOR_CANNOT_BALANCE",
      "the operator balances only when it adds replicas",
      "run BALANCE DATA yourself",
    );
    refuseIf(
      target < Math.min(HA_REPLICAS, workload.replicas) && resource.metadata.annotations?.[HA_MODE] === "true",
      "OPERATOR_HA_MODE",
      `${HA_MODE} allows no fewer than ${HA_REPLICAS} replicas`,
      "keep more replicas",
    );
    refuseIf(
      target < workload.replicas && !deleteClaims,
      "CLAIMS_WOULD_GO",
      "the operator destroys the volumes of replicas that leave, whatever their reclaim policy",
      "add --delete-claims",
    );
    const skipped = registered.filter(
      (ordinal) => ordinal >= target && (pods.get(ordinal)?.status?.phase ?? "Pending") === "Pending",
    );
    refuseIf(
      skipped.length > 0,
      "OPERATOR_WOULD_SKIP",
      `the operator would not drain ${workload.podNames(skipped)}, whose pods are missing or Pending`,
      "get those pods running first",
    );
    const marked = (await workload.claims()).filter(
      ({ ordinal, metadata }) =>
        ordinal >= workload.replicas && ordinal < target && metadata.annotations?.[DELETION_MARK],
    );
    refuseIf(
      marked.length > 0,
      "CLAIM_MARKED",
      `the operator would reuse, and could later delete, ${marked.map(({ name }) => name).join(", ")}`,
      "wait until it has deleted them, or delete them",
    );
    return faults;
  }

  async request({ replicas, balance }: StorageGoal): Promise<void> {
    const { api, namespace } = this.workload;
    const resource = await this.read();
    const { storaged } = resource.spec;
    if (!isIdle(resource) || (storaged?.replicas ?? 1) !== this.workload.replicas)
      throw transient({
        code: "OPERATOR_BUSY",
        message: `${this.resource} has just been changed`,
        next: "run the same command again",
      });
    const metadata = { resourceVersion: resource.metadata.resourceVersion };
    const body = { metadata, spec: { storaged: { replicas, ...(balance && { enableAutoBalance: true }) } } };
    await api.custom.patchNamespacedCustomObject({ ...API, namespace, name: this.name, body }, api.mergePatch);
  }

  /** Reads the TLS credentials with which the operator itself connects to metad. */
  async tls(): Promise<MetadTls | undefined> {
    const { api, namespace } = this.workload;
    const { sslCerts } = (await this.read()).spec;
    if (!sslCerts) return undefined;
    const from = async (name: string | undefined, key: string): Promise<string> =>
      name
        ? Buffer.from((await api.core.readNamespacedSecret({ namespace, name })).data?.[key] ?? "", "base64").toString()
        : "";
    return {
      ca: await from(sslCerts.caSecret, sslCerts.caCert ?? "ca.crt"),
      certificate: await from(sslCerts.clientSecret, sslCerts.clientCert ?? "tls.crt"),
      key: await from(sslCerts.clientSecret, sslCerts.clientKey ?? "tls.key"),
      serverName: sslCerts.serverName ?? "",
      insecure: sslCerts.insecureSkipVerify ?? false,
    };
  }

  /** Judges by the operator's CRD, if the caller may read it. */
  private async isTooOld(): Promise<boolean> {
    const crd = { ...CRDS, name: `${API.plural}.${API.group}` };
    const found: V1CustomResourceDefinition | undefined = await unlessStatus(
      FORBIDDEN,
      this.workload.api.custom.getClusterCustomObject(crd),
    );
    const schema = found?.spec.versions.find(({ name }) => name === API.version)?.schema?.openAPIV3Schema;
    const fields = schema?.properties?.status?.properties?.storaged?.properties;
    return fields !== undefined && !fields.removedSpaces;
  }

  private read(): Promise<Resource> {
    const { api, namespace } = this.workload;
    return api.custom.getNamespacedCustomObject({ ...API, namespace, name: this.name });
  }
}
