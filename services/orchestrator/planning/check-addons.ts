import {
  addonHostPorts,
  hostPortsOf,
  launchedAddons,
  POD_NETWORKS,
  parseAddressSpans,
} from "../../../lib/cluster/addons.js";
import { signsKubelets } from "../../../lib/cluster/hardening.js";
import { documentOf, networkingOf } from "../../../lib/cluster/kubeadm-settings.js";
import { parseRanges } from "../../../lib/cluster/ranges.js";
import type { Addon, LiveCluster, Recipe } from "../../../lib/contracts/types.js";
import type { DesiredCluster } from "../cluster/desired-cluster.js";
import type { Findings } from "../cluster/findings.js";
import { factsOf, liveSettingsOf, type Observed, type SeenHost } from "../cluster/observed.js";
import { portsListenedOn } from "../cluster/preflight/probe-hosts.js";
import type { Membership } from "./draft.js";

const keyOf = (name: string): string => `base/${name}`;

/** The apps that a cluster image has launched in the cluster. */
const installedApps = ({ apps }: LiveCluster): string[] =>
  apps.filter(({ key, name }) => key === keyOf(name)).map(({ name }) => name);

/**
 * The cluster does not record which of its apps is the pod network. Those that Slipway knows are told by name, and
 * another is taken to be among the apps that the new image drops as it brings a pod network of its own.
 */
function checkPodNetwork(recipe: Recipe, live: LiveCluster, findings: Findings): void {
  const installed = installedApps(live);
  const dropped = installed.filter((name) => !recipe.apps.some((app) => app.name === name));
  const added = recipe.podNetworks.filter((name) => !installed.includes(name));
  const known = installed.filter((name) => POD_NETWORKS.includes(name));
  const keepsOne = added.length < recipe.podNetworks.length;
  const rivals = keepsOne ? added.filter((name) => known.length > 0 && POD_NETWORKS.includes(name)) : added;
  const present = known.length > 0 ? known : dropped;
  if (rivals.length === 0 || present.length === 0) return;
  const [network = ""] = known;
  const flag = network === "flannel" ? "without calico or cilium in --addons" : `with --addons ${network}`;
  findings.refuse({
    code: "POD_NETWORK_CHANGED",
    message: `${recipe.image} launches the pod network ${rivals.join(", ")}, and the cluster has ${present.join(", ")} instead`,
    next: `use an image with the cluster's pod network${network && `, made ${flag}`}; another network needs a new cluster`,
  });
}

/** Nothing would update or repair such an add-on, and a new registry replica would lack its container images. */
function checkNoneIsLost(recipe: Recipe, live: LiveCluster, findings: Findings): void {
  const isHeld = (name: string): boolean => [...recipe.addons, ...recipe.apps].some((each) => each.name === name);
  for (const name of installedApps(live).filter((each) => live.state?.addons.includes(each) && !isHeld(each))) {
    const removal = `; to do without it, first leave it out of spec.appNames and spec.apps, apply that, and run \`slipway app remove ${name}\``;
    findings.refuse({
      code: "ADDON_MISSING",
      message: `the cluster has the add-on ${name}, which ${recipe.image} lacks`,
      next: `make the image with ${name} in --addons${POD_NETWORKS.includes(name) ? "" : removal}`,
    });
  }
}

function checkMetricsServer({ settings }: Addon, recipe: Recipe, findings: Findings): void {
  const areSigned = signsKubelets(recipe) || documentOf(recipe, "KubeletConfiguration").serverTLSBootstrap;
  if (settings.VerifyKubelets !== "true" || areSigned) return;
  findings.badInput({
    code: "INVALID_ADDON_SETTING",
    message: "metrics-server cannot verify this cluster's kubelets, whose certificates the cluster does not sign",
    next: "set spec.security.profile to hardened, or give the add-on the setting VerifyKubelets=false",
  });
}

/** MetalLB answers for every address that it hands out, and would take the traffic of whatever else has it. */
function checkMetalLb({ settings }: Addon, recipe: Recipe, { live, hosts }: Observed, findings: Findings): void {
  const refuse = (message: string, next: string): void =>
    findings.badInput({ code: "INVALID_ADDON_SETTING", message, next });
  const { podSubnet, serviceSubnet } = networkingOf(recipe, liveSettingsOf(live));
  const ranges = [podSubnet, serviceSubnet].flatMap((text) => parseRanges(String(text ?? "")) ?? []);
  const taken = [...hosts.keys(), recipe.api?.virtualIp ?? ""];
  for (const span of parseAddressSpans(settings.Addresses ?? "") ?? []) {
    const range = ranges.find(({ text, contains }) => contains(span.first) || span.contains(text.replace(/\/.*/, "")));
    const used = taken.find(span.contains) ?? range?.text;
    if (used) refuse(`MetalLB's addresses ${span.text} overlap the cluster's own ${used}`, "give it unused addresses");
  }
  const { mode, ipvs } = documentOf(recipe, "KubeProxyConfiguration") as { mode?: string; ipvs?: { strictARP?: true } };
  if (settings.Addresses && mode === "ipvs" && !ipvs?.strictARP) {
    const message = "with kube-proxy in IPVS mode, every node would answer for MetalLB's addresses";
    refuse(message, "set ipvs.strictARP to true in a KubeProxyConfiguration document");
  }
}

function checkPortsDiffer(recipe: Recipe, findings: Findings): void {
  // A master that also runs workloads has every port, and any cluster may get one.
  const ports = addonHostPorts(recipe, { roles: ["master", "node"], taints: [] });
  const own = portsListenedOn(recipe, true);
  const clashes = ports.filter((port, index) => own.includes(port) || ports.indexOf(port) !== index);
  if (clashes.length === 0) return;
  findings.badInput({
    code: "INVALID_ADDON_SETTING",
    message: `the add-ons ask for ports that a node already uses: ${[...new Set(clashes)].join(", ")}`,
    next: "choose other ports in the add-ons' settings",
  });
}

/**
 * Checks the nodes that an add-on is about to reach. An installed add-on listens on its ports itself, except Traefik:
 * a hostPort has no socket, and silently takes the traffic of a program that has one.
 */
function checkPortsAreFree(addon: Addon, isInstalled: boolean, members: SeenHost[], findings: Findings): void {
  if (isInstalled && addon.name !== "traefik") return;
  for (const host of members) {
    const listening = factsOf(host)?.listeningPorts ?? [];
    const taken = hostPortsOf(addon, host.spec).filter((port) => listening.includes(port));
    if (taken.length === 0) continue;
    findings.unfit({
      check: "ports",
      code: "PORT_IN_USE",
      host: host.address,
      message: `ports that the add-on ${addon.name} needs are in use: ${taken.join(", ")}`,
      next: "stop what listens there; `ss -ltnp` names it",
    });
  }
}

/** Checks what a plan would do to the pod network and the add-ons. Joining hosts' ports are left to preflight. */
export function checkAddons(
  { recipe, converges }: DesiredCluster & { converges: boolean },
  observed: Observed,
  { staying, joining }: Membership<SeenHost>,
  findings: Findings,
): void {
  const { live } = observed;
  const changesImage = live?.state !== undefined && live.state.imageDigest !== recipe?.imageDigest;
  // No fault of an add-on may stand in the way of removing a host.
  if (!recipe || !(converges || changesImage || joining.length > 0)) return;
  if (live) checkPodNetwork(recipe, live, findings);
  if (live && changesImage) checkNoneIsLost(recipe, live, findings);
  const digestIn = (apps: { key: string; digest: string }[], { name }: Addon): string | undefined =>
    apps.find(({ key }) => key === keyOf(name))?.digest;
  const due = launchedAddons(recipe).filter(
    (addon) => digestIn(live?.apps ?? [], addon) !== digestIn(recipe.apps, addon),
  );
  if (due.length > 0) checkPortsDiffer(recipe, findings);
  for (const addon of due) {
    checkPortsAreFree(addon, live !== undefined && installedApps(live).includes(addon.name), staying, findings);
  }
  for (const addon of launchedAddons(recipe)) {
    if (addon.name === "metrics-server") checkMetricsServer(addon, recipe, findings);
    if (addon.name === "metallb") checkMetalLb(addon, recipe, observed, findings);
  }
}
