import { type Policy, policyOf } from "../../../lib/cluster/rollout-policy.js";
import type {
  BackupManifest,
  ClusterSpec,
  CopyRequest,
  HostSelection,
  HostSpec,
  Problem,
  Recipe,
  RolloutPolicy,
  StorageAccess,
  StorageGoal,
} from "../../../lib/contracts/types.js";

export type Workflow =
  | "apply"
  | "launch-apps"
  | "scale-up"
  | "scale-down"
  | "upgrade"
  | "rollback"
  | "surge-up"
  | "surge-down"
  | "adopt"
  | "storage-scale"
  | "delete"
  | "restore"
  | "cert-renew"
  | "maintain"
  | "copy";

/** Where to look for a cluster, and how to log in there. */
export interface Target {
  /** Its hosts are all those known from the Clusterfile and from the cluster's record. */
  spec: ClusterSpec;
  /** Set if the request gave only a name. A cluster with another id on these hosts is then not the one meant. */
  recordedId?: string;
}

/** What a request asks for, whichever call it came by. */
export interface Intent extends Target {
  workflow: Workflow;
  /** Absent only when there are problems. */
  recipe: Recipe | undefined;
  /** The hosts that must be members afterwards. */
  listed: HostSpec[];
  /** Those that may be borrowed. None of them is in `listed`. */
  spares?: HostSpec[];
  /** `listed` is the whole cluster: other members leave, and labels and taints follow it. */
  exact: boolean;
  /** Permits what the removal rule would refuse, or would want approved. */
  allowRemoval: boolean;
  /** The members that an applied file has listed. */
  listedEarlier: string[];
  /** The record's history of Clusterfiles. */
  appliedFiles?: string[];
  /** The hosts that a scale-down names. */
  unwanted: { address: string; master: boolean; removedEarlier: boolean }[];
  /** Of a restore. */
  backup?: { id: string; manifest: BackupManifest; registryAuthorityRef: string; hasRegistry?: boolean };
  /** What a renewal asks for beyond the recipe. */
  renewal?: { names: string[]; lifetimeSeconds: number };
  /** Also the apps that the cluster has as they are. */
  relaunch?: boolean;
  /** Over the Clusterfile's. */
  policy?: Partial<RolloutPolicy> | undefined;
  /** Release extra capacity even if its pods have nowhere else to run. */
  evenIfNeeded?: boolean;
  storage?: { goal: StorageGoal; access: StorageAccess };
  /** The hosts to maintain, or to copy to. */
  selection?: HostSelection | undefined;
  maintenance?: { script: string; reboot: boolean; startOver: boolean };
  copy?: Pick<CopyRequest, "file" | "path" | "mode" | "unpack"> & { sizeBytes: number };
  /** Remove hosts even if data goes with them. */
  abandonVolumes?: boolean;
  /** Names of preflight checks. */
  waivedChecks: string[];
  problems: Problem[];
  warnings: Problem[];
  /** For messages. */
  file: string;
  hostLines: Map<string, number>;
}

export const policyFor = ({ spec, policy }: Intent): Policy => policyOf(spec.policy, policy);

export const isListedSpare = ({ spares = [] }: Intent, host: { address: string }): boolean =>
  spares.some(({ address }) => address === host.address);
