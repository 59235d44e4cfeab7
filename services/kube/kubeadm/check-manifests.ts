import { type Document, etcdDataIn, isDocument, mapAt } from "../../../lib/cluster/kubeadm-settings.js";
import { failed } from "../../../lib/errors.js";
import { renderCode } from "../../../lib/hosts/render-script.js";
import type { Step } from "../../../lib/steps/step.js";
import type { ClusterApi } from "../access/cluster-api.js";
import { requireClusterState } from "../cluster/cluster-state.js";
import { requireClusterSettings } from "./live-settings.js";
import { argumentsAsMaps, nextClusterSettings } from "./update-settings.js";

const COMPONENTS: Record<string, string> = {
  "kube-apiserver": "apiServer",
  "kube-controller-manager": "controllerManager",
  "kube-scheduler": "scheduler",
};

/**
 * Under an earlier release, kubeadm copied the login's proxy variables into the static pods, and an OIDC issuer or a
 * webhook may be reachable only through that proxy. Values are left out, since they may hold a password.
 */
function proxyVariablesAtRisk(removedLines: string[], { extraEnvs }: Document): string[] {
  const names = removedLines.flatMap((line) => /^- name: ((?:https?|no)_proxy)$/i.exec(line)?.[1]?.toUpperCase() ?? []);
  if (names.every((name) => name === "NO_PROXY")) return [];
  const kept = [extraEnvs]
    .flat()
    .filter(isDocument)
    .map(({ name }) => String(name).toUpperCase());
  return [...new Set(names)].filter((name) => !kept.includes(name));
}

/** Finds, in `kubeadm upgrade diff`, the manifests' flags, volumes and proxies that `settings` do not cover. */
export function editsAtRisk(diff: string, settings: Document): string[] {
  return diff.split(/^--- /m).flatMap((section) => {
    const [, file = ""] = /^\S*\/([\w-]+)\.yaml/.exec(section) ?? [];
    const component = mapAt(argumentsAsMaps(settings), COMPONENTS[file] ?? "");
    const lines = (sign: string): string[] =>
      section
        .split("\n")
        .filter((line) => line.startsWith(`${sign} `))
        .map((line) => line.slice(1).trim());
    const added = new Set(lines("+"));
    const removed = lines("-").filter((line) => !added.has(line));
    // The scheduler calls nothing outside the cluster.
    const variables = file === "kube-scheduler" ? [] : proxyVariablesAtRisk(removed, component);
    const edits = removed.flatMap((line) => {
      const [, flag] = /^- ["']?--([\w-]+)/.exec(line) ?? [];
      // Adoption removes this flag from the settings on purpose, without restarting any API server.
      if (flag === "etcd-servers") return [];
      if (flag) return Object.hasOwn(mapAt(component, "extraArgs"), flag) ? [] : `${file}: --${flag}`;
      const [, path] = /^(?:- )?mountPath: (.*)/.exec(line) ?? [];
      // kubeadm mounts whichever of the system's folders of CAs exist.
      const isCovered =
        !path ||
        /ca-certificates$|^\/etc\/pki/.test(path) ||
        JSON.stringify(component.extraVolumes ?? []).includes(`"${path}"`);
      return isCovered ? [] : `${file}: the volume at ${path}`;
    });
    return [...edits, ...variables.map((name) => `${file}: the variable ${name}`)];
  });
}

/** The flags that some release of kubeadm gives etcd by itself. */
const KUBEADM_ETCD_FLAGS: string[] = [
  ...["name", "data-dir", "snapshot-count", "feature-gates", "initial-cluster", "initial-cluster-state"],
  ...["advertise-client-urls", "initial-advertise-peer-urls", "listen-client-urls", "listen-peer-urls"],
  ...["listen-metrics-urls", "cert-file", "key-file", "trusted-ca-file", "client-cert-auth"],
  ...["peer-cert-file", "peer-key-file", "peer-trusted-ca-file", "peer-client-cert-auth"],
  ...["experimental-initial-corrupt-check", "experimental-watch-progress-notify-interval"],
  "watch-progress-notify-interval",
];

// A manifest that matches its digest is kubeadm's own work, patches included. An adopted one may have been edited before.
const READ_EDITED_ETCD = `manifest=/etc/kubernetes/manifests/etcd.yaml
if [ -e "$manifest" ] && { is_edited "$manifest" || [ "$(<"$state/runtime")" = adopted ]; }; then cat "$manifest"; fi`;

/** `kubeadm upgrade diff` leaves etcd out, so this finds etcd's flags and volumes that none of `settings` explains. */
export function etcdEditsAtRisk(manifest: string, settings: Document[]): string[] {
  const extraArgs = settings.map((each) => mapAt(mapAt(mapAt(argumentsAsMaps(each), "etcd"), "local"), "extraArgs"));
  const knownFlags = new Set([...KUBEADM_ETCD_FLAGS, ...extraArgs.flatMap(Object.keys)]);
  const knownVolumes = new Set(["/etc/kubernetes/pki/etcd", ...settings.map(etcdDataIn)]);
  const found = (pattern: RegExp): string[] => [...manifest.matchAll(pattern)].map(([, name = ""]) => name);
  const flags = found(/^ *- ["']?--([\w-]+)/gm).filter((flag) => !knownFlags.has(flag));
  const volumes = found(/^[ -]*mountPath: ["']?([^"'\n]+)/gm).filter((path) => !knownVolumes.has(path));
  return [...flags.map((flag) => `etcd: --${flag}`), ...volumes.map((path) => `etcd: the volume at ${path}`)];
}

/** kubeadm regenerates the static pods, which would silently drop whatever was added to them by hand. */
export async function checkManifests(step: Step, api: ClusterApi): Promise<void> {
  const { document } = await requireClusterSettings(api);
  const diff = await step.read({
    title: "kubeadm upgrade diff",
    text: renderCode('kubeadm upgrade diff "$version"', { version: String(document.kubernetesVersion) }),
    next: "fix the cause, or go on without this check by `--waive manifest-edits`",
  });
  const etcd = await step.read({ title: "reading etcd's static pod", text: renderCode(READ_EDITED_ETCD) });
  const next = nextClusterSettings(step.recipe, await requireClusterState(api), document);
  const edits = [...editsAtRisk(diff, next), ...etcdEditsAtRisk(etcd, [document, next])];
  if (edits.length === 0) return;
  throw failed({
    code: "MANIFESTS_EDITED",
    check: "manifest-edits",
    message:
      "this master's static pods have settings that kubeadm does not know of, and would drop; nothing was changed",
    output: edits.join("\n"),
    next: "add them to the Clusterfile's ClusterConfiguration, as extraArgs, extraVolumes and extraEnvs (before Kubernetes 1.31, a variable needs a patch and the waiver), or give `--waive manifest-edits` to drop them",
  });
}
