import { randomUUID } from "node:crypto";
import { kubeletArgumentsOf } from "../../../lib/cluster/digests.js";
import { API_NAME, API_PROXY_PORT, API_SERVER_PORT } from "../../../lib/cluster/endpoints.js";
import { runsEtcd } from "../../../lib/cluster/external-etcd.js";
import { cgroupV1Support, documentOf, etcdDataOf, mapAt } from "../../../lib/cluster/kubeadm-settings.js";
import { minorOf, readsV1beta4 } from "../../../lib/cluster/kubernetes-version.js";
import { isHardened } from "../../../lib/cluster/security-profile.js";
import { containerRuntimeOf } from "../../../lib/hosts/container-runtimes.js";
import { WAIVABLE_CHECKS, type WaivableCheck } from "../../../lib/hosts/preflight.js";
import { renderScript, type ScriptVariables } from "../../../lib/hosts/render-script.js";
import { hostPort } from "../../../lib/network.js";
import { INPUT } from "../../../lib/steps/inputs.js";
import { clusterEnv, type Step } from "../../../lib/steps/step.js";
import { hardeningVariables, PLACE_FILES_SCRIPT, servingPairForJoin } from "../hardening/place-files.js";
import { lengthenCertificates, WRITE_SCRIPT } from "./certificates.js";
import { podSubnetOf } from "./render-kubeadm-config.js";

export const CONFIG_FILE = "/etc/kubernetes/kubeadm.yaml";

export const NODE_CONFIG_FILE = "/etc/kubernetes/slipway-node.yaml";

/** The script that readies the host for each part of a run, and the one that runs kubeadm. */
const SCRIPTS = {
  whole: ["prepare-node.sh", "start-node.sh"],
  kubelet: ["prepare-node.sh", "register-master.sh"],
  "control-plane": ["begin-promotion.sh", "start-node.sh"],
} as const;

export interface KubeadmRun {
  /** A master may join in two runs: first its kubelet, and then its control plane. */
  part?: keyof typeof SCRIPTS;
  verb: "init" | "join";
  flags?: string[];
  asMaster: boolean;
  /** The files to write before kubeadm runs, by path. */
  files: Record<string, string>;
  /** A data folder for etcd to start from. */
  etcdSeed?: string;
  /** The certificatesDir of the cluster that the host joins. */
  certificatesFolder?: string;
}

const NEXT =
  "fix the cause, then run the same command again; `--on-failure keep` leaves the host for `journalctl -u kubelet`";

const FIRST_TIED_KUBELET_MINOR = 33;

/** The variables of kubelet-server.sh and of the scripts that call it. */
export function serverVariables({ host }: Step): ScriptVariables {
  return {
    own_server: `https://${hostPort(host.address, API_SERVER_PORT)}`,
    proxied_server: `https://${API_NAME}:${API_PROXY_PORT}`,
  };
}

/** kubeadm's names for the preflight checks that it must ignore. Its cgroup v1 check disregards the kubelet's setting. */
export function ignoredByKubeadm(step: Step): string[] {
  const implied: WaivableCheck[] = cgroupV1Support(step.recipe) === "by-setting" ? ["cgroups"] : [];
  return [...new Set([...INPUT.waivedChecks.read(step), ...implied])].flatMap((check) => WAIVABLE_CHECKS[check]);
}

export function kubeScript(step: Step, file: string | string[], variables: ScriptVariables = {}): string {
  const files = ["node-network.sh", "remove-node-files.sh", "wipe-node.sh", file]
    .flat()
    .map((name) => (name.includes("/") ? name : `services/kube/scripts/${name}`));
  return renderScript([containerRuntimeOf(step.recipe).shellFunctions, ...files], {
    ...clusterEnv(step),
    pod_ranges: podSubnetOf(step.recipe).split(","),
    etcd_data: etcdDataOf(step.recipe),
    operation: step.command.operation,
    ...variables,
  });
}

export async function runKubeadm(
  step: Step,
  { part = "whole", verb, flags = [], asMaster, files, etcdSeed = "", certificatesFolder = "" }: KubeadmRun,
): Promise<void> {
  const kind = verb === "init" ? "InitConfiguration" : "JoinConfiguration";
  const registration = mapAt(documentOf(step.recipe, kind), "nodeRegistration");
  // kubeadm refuses any other name beside `all`.
  const ignoresAll = [registration.ignorePreflightErrors].flat().some((name) => /^all$/i.test(String(name)));
  const waivers = (ignoresAll ? [] : ignoredByKubeadm(step)).map((name) => `--ignore-preflight-errors=${name}`);
  const hardens = isHardened(step.recipe) && part !== "control-plane";
  const pair = hardens && verb === "join" ? await servingPairForJoin(step) : undefined;
  const variables = {
    ...(hardens && hardeningVariables(step, pair)),
    waivers,
    ...serverVariables(step),
    // From this version, a single `kubeadm join` points a master's kubelet at its own API server. Two runs must too.
    ties_kubelet: part === "control-plane" && minorOf(step.recipe.kubernetesVersion) >= FIRST_TIED_KUBELET_MINOR,
    skipped_phases: [documentOf(step.recipe, kind).skipPhases ?? []].flat().join(" "),
    arguments: [verb, ...(verb === "init" ? ["--skip-token-print"] : []), ...flags],
    as_master: asMaster,
    files: Object.entries(files).flat(),
    etcd_seed: etcdSeed,
    certificates_folder: certificatesFolder,
    has_external_etcd: !runsEtcd(step.recipe),
    kubelet_arguments: JSON.stringify(kubeletArgumentsOf(step.recipe, step.host)),
  };
  const [prepare, start] = SCRIPTS[part];
  const startsControlPlane = asMaster && part !== "kubelet";
  // A kubeadm that cannot read v1beta4 gives every certificate one year, whatever the Clusterfile says.
  const lengthens = startsControlPlane && !readsV1beta4(step.recipe);
  const preparesEarly = lengthens && part === "whole";
  const renewed = lengthens ? await issueCertificates(step, preparesEarly ? [prepare] : [], variables) : [];
  const scripts = [
    ...(preparesEarly ? [] : [prepare]),
    "place-kubeadm-files.sh",
    ...(lengthens ? [WRITE_SCRIPT, "lengthen-certificates.sh"] : []),
    ...(part === "kubelet" ? [] : ["kubelet-server.sh"]),
    ...(hardens ? [PLACE_FILES_SCRIPT] : []),
    start,
  ];
  const text = kubeScript(step, scripts, { ...variables, ...(lengthens && { renewed }) });
  const title = `kubeadm ${verb}`;
  await step.change({ title, text, next: NEXT }, { name: `${step.command.step} ${title} ${part}` });
}

/** Has kubeadm create a master's certificates before anything uses them, and returns longer-lived ones. */
async function issueCertificates(step: Step, preparation: string[], variables: ScriptVariables): Promise<string[]> {
  const scripts = ["unless-joined.sh", ...preparation, "place-kubeadm-files.sh", "create-certificates.sh"];
  const script = { title: "creating the certificates", text: kubeScript(step, scripts, variables), next: NEXT };
  // No earlier result may stand in for this script, since it also wipes what an interrupted kubeadm has left.
  await step.change(script, { name: randomUUID() });
  return lengthenCertificates(step);
}
