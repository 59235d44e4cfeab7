import type { Vault } from "../bus/vault.js";
import type { CaStage } from "../cluster/authority.js";
import { apiServerNames, distinctNames } from "../cluster/certificates.js";
import type { EndpointChange } from "../cluster/endpoint-change.js";
import { policyOf } from "../cluster/rollout-policy.js";
import type { Codec } from "../contracts/codec.js";
import {
  appTaskCodec,
  certificateAuthorityCodec,
  clusterNetworkCodec,
  maintenanceTaskCodec,
  rolloutPolicyCodec,
  savedClusterfileCodec,
  stagedFileCodec,
  storageAccessCodec,
  storageTaskCodec,
} from "../contracts/codecs.js";
import type { AppTask, CertificateAuthority, ClusterNetwork, StorageTask } from "../contracts/types.js";
import { required } from "../errors.js";
import type { NetworkSettings } from "../hosts/host-network.js";
import { waivableNames } from "../hosts/preflight.js";
import type { SettingsScope, SettingsTurn, TurnBaseline } from "../hosts/settings/setting.js";
import type { VirtualIpGroup } from "../hosts/virtual-ip.js";
import type { Step } from "./step.js";

/** The stored form of the values that a plan or a stage hands to its steps. */
export type Inputs = Record<string, string>;

/** One value that a plan hands to its steps. */
interface Input<Written, Read = Written> {
  /** Returns the entry to spread into the `inputs` of a plan or a stage. */
  write(value: Written): Inputs;
  read(step: { command: { inputs: Inputs } }): Read;
}

/** A value that is stored encrypted. The plan holds only its reference in the vault. */
interface SealedInput<Written, Read = Written> {
  write(vault: Vault, pool: string, value: Written): Promise<Inputs>;
  /** Like `write`, for a value that is in the vault already. */
  writeReference(reference: string): Inputs;
  read(step: Step): Promise<Read>;
}

function input<Written, Read = Written>(
  name: string,
  encode: (value: Written) => string,
  decode: (stored: string | undefined) => Read,
): Input<Written, Read> {
  return { write: (value) => ({ [name]: encode(value) }), read: ({ command }) => decode(command.inputs[name]) };
}

function sealed<Written, Read = Written>(
  name: string,
  codec: Codec<Written>,
  complete: (value: Written | undefined, step: Step) => Read,
): SealedInput<Written, Read> {
  return {
    write: async (vault, pool, value) => ({ [name]: await vault.put(pool, codec, value) }),
    writeReference: (reference) => ({ [name]: reference }),
    async read(step): Promise<Read> {
      const reference = step.command.inputs[name];
      return complete(reference ? await step.context.vault.get(codec, reference) : undefined, step);
    },
  };
}

// An absent input reads as the empty text, false, 0 or the empty list.
const text = (name: string): Input<string> & { require(step: Step): string } => ({
  ...input(name, String, (stored) => stored ?? ""),
  require: ({ command }) => required(command.inputs[name], `the step's input ${name}`),
});
const flag = (name: string): Input<boolean> => input(name, (isSet) => (isSet ? "true" : ""), Boolean);
const number = (name: string): Input<number> => input(name, String, (stored) => Number(stored ?? 0));
const list = (name: string, separator = ","): Input<readonly string[], string[]> =>
  input(
    name,
    (items) => items.join(separator),
    (stored) => (stored ? stored.split(separator) : []),
  );
const json = <T>(name: string, complete: (fields: Partial<T> | undefined) => T): Input<T> =>
  input(name, JSON.stringify, (stored) => complete(stored === undefined ? undefined : JSON.parse(stored)));

/** The values that a plan hands to its steps. Plans store these names and forms, so changing one is a migration. */
export const INPUT = {
  /** The id of the uploaded backup that is being restored. */
  backup: text("backup"),
  /** The keys of the apps to launch. */
  apps: list("apps", "\n"),
  relaunch: flag("relaunch"),
  appTask: json<AppTask>("app-task", (fields) => appTaskCodec.create(fields)),
  /** The reference of an app image's recipe, which replaces the plan's for the steps of one stage. */
  recipe: text("recipe"),
  adopts: flag("adopts"),
  /** The node stays marked as unproved until its pod network has been checked. */
  owesProof: flag("owes-proof"),
  /** The names of the Nodes whose pods the network proof calls. */
  peers: list("peers"),
  /** The host will not return to the cluster, so the data in its local volumes is lost. */
  leavesForGood: flag("leaves-for-good"),
  waivedChecks: input(
    "waived-checks",
    (checks: readonly string[]) => checks.join(),
    (stored) => waivableNames.filter((name) => stored?.split(",").includes(name)),
  ),
  clusterfile: sealed("clusterfile", savedClusterfileCodec, (saved) => required(saved, "the Clusterfile")),

  /** Names that the API servers' certificates need beside the Clusterfile's. */
  certificateNames: list("certificate-names"),
  certificateLifetimeSeconds: number("certificate-lifetime-seconds"),
  renewsCertificates: flag("renews-certificates"),
  /** The user's own CA, for an install or a rotation. */
  authority: sealed<CertificateAuthority, CertificateAuthority | undefined>(
    "ca",
    certificateAuthorityCodec,
    (ca) => ca,
  ),
  caStage: input<CaStage>("ca-stage", String, (stored) => required(stored, "the stage") as CaStage),
  /** The node cannot be healthy yet, so the step does not wait for it. */
  ungated: flag("ungated"),
  /** The node may run workloads, so the step waits until its ready pods are ready again. */
  awaitsPods: flag("awaits-pods"),
  /** The user restarts their own workloads. */
  keepsPods: flag("keeps-pods"),

  /** The controlPlaneEndpoint of a cluster that exists already. */
  apiEndpoint: text("api-endpoint"),
  /** Both endpoints are empty unless the plan changes the controlPlaneEndpoint. */
  endpointChange: json<EndpointChange>("endpoint-change", (fields) => ({ endpoint: "", fallback: "", ...fields })),
  /** The API servers' certificates have yet to get the new endpoint's name. */
  endpointLacksName: flag("endpoint-lacks-name"),
  /** The masters that the cluster had when the plan was made. */
  formerMasters: list("former-masters"),
  /** The earlier address of each host that has moved, by its new address. */
  formerAddresses: json<Record<string, string | undefined>>("former-addresses", (addresses = {}) => addresses),
  /** The addresses of all members, for no_proxy. Plans set it only where some host has a proxy. */
  members: list("members"),
  network: json<ClusterNetwork>("network", (fields) => clusterNetworkCodec.create(required(fields, "the network"))),
  /** A plan that an earlier release made has none of these settings. */
  hostNetwork: json<Partial<NetworkSettings>>("host-network", (settings = {}) => settings),
  virtualIp: json<VirtualIpGroup>("virtual-ip", (group) => ({ address: "", masters: [], ...group })),
  firewallsToTurnOn: list("firewalls-to-turn-on"),

  /** The paths of the Configs that are about to change. */
  configs: list("configs", "\n"),
  settingsScope: input<SettingsScope>(
    "settings-scope",
    String,
    (stored) => required(stored, "the scope") as SettingsScope,
  ),
  settingsTurn: json<SettingsTurn>("settings-turn", (turn) => required(turn, "the turn") as SettingsTurn),
  turnBaseline: json<TurnBaseline>("turn-baseline", (baseline) => required(baseline, "the baseline") as TurnBaseline),
  policy: sealed("policy", rolloutPolicyCodec, (policy) => policyOf(policy)),
  /** The master that runs `kubeadm upgrade apply`. It is empty once a master has done so. */
  upgradeLead: text("upgrade-lead"),
  /** Where the pre-upgrade backup is stored, as ADDRESS:PATH. */
  upgradeBackup: text("upgrade-backup"),
  /** The members whose health a rollout does not wait for. */
  bystanders: list("bystanders"),
  /** Identifies this upgrade's extra machines, so that those of an earlier upgrade are not mistaken for them. */
  reservation: text("reservation"),
  /** Tags in the cluster's registry may be moved to the new image's content. */
  movesTags: flag("moves-tags"),
  /** The registry accepts both its old and its new login during this step. */
  changesLogin: flag("changes-login"),

  /** A task that does not continue an earlier run is a run of its own, named after its operation. */
  maintenance: sealed("maintenance", maintenanceTaskCodec, (stored, { command }) => {
    const task = required(stored, "the task");
    return { ...task, run: task.run || command.operation };
  }),

  /** The titles of the Kubernetes objects to put back, as in MissingObject. */
  objects: list("objects", "\n"),
  /** The replicas to give a CoreDNS that has none. */
  dnsReplicas: number("dns-replicas"),
  /** The paths of the host's files that a step puts back, or whose edits it accepts. */
  hostFiles: list("host-files", "\n"),
  /** The API is down, so kubeadm's settings come from the recipe. */
  withoutApi: flag("without-api"),
  restoresAdminRights: flag("restores-admin-rights"),
  /** The top-level settings of the kubelet to set back to what kubeadm wrote. */
  kubeletSettingsToRevert: list("kubelet-settings-to-revert", "\n"),
  /** A later stage repairs other parts of the node, without which it cannot become Ready. */
  repairFollows: flag("repair-follows"),
  /** The smallest quota of any etcd member. */
  etcdQuotaBytes: number("etcd-quota-bytes"),
  /** The serial of the newest encryption key. The step makes that key if no master has it yet. */
  keySerial: number("key-serial"),

  storageAccess: sealed("storage-access", storageAccessCodec, (access) => access ?? storageAccessCodec.create()),
  storageTask: json<StorageTask>("storage-task", (fields) => storageTaskCodec.create(fields)),
  /** The id of the database's space that a step works on. */
  space: number("space"),

  file: sealed("file", stagedFileCodec, (file) => required(file, "the file")),
  path: text("path"),
  /** The copied file's mode, in octal. */
  mode: text("mode"),
  unpacks: flag("unpacks"),
} as const;

/** Returns the certificates' lifetime in seconds: the request's, or else the Clusterfile's. */
export function lifetimeOf(step: Step): number {
  return INPUT.certificateLifetimeSeconds.read(step) || step.recipe.certificateLifetimeSeconds;
}

/** Returns the API servers' names from the Clusterfile and from the request. */
export function apiServerNamesOf(step: Step): string[] {
  return distinctNames([...apiServerNames(step.recipe), ...INPUT.certificateNames.read(step)]);
}

/** The names under which steps hand values to later ones. */
export const OUTPUTS = {
  nodeName: "node-name",
  endpoints: "endpoints",
  files: "files",
  image: "image",
  kubelet: "kubelet",
  controlPlane: "control-plane",
  registryAuthority: "registry-authority",
  bootId: "boot-id",
  hasFirewall: "has-firewall",
  hostConfig: "host-config",
} as const;
