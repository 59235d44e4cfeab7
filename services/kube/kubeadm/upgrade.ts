import { setTimeout as delay } from "node:timers/promises";
import { kubeletArgumentsOf } from "../../../lib/cluster/digests.js";
import { documentOf, mapAt } from "../../../lib/cluster/kubeadm-settings.js";
import { minorOf } from "../../../lib/cluster/kubernetes-version.js";
import { isMaster } from "../../../lib/cluster/node-settings.js";
import { logFailure, toFailure } from "../../../lib/errors.js";
import type { ScriptVariables } from "../../../lib/hosts/render-script.js";
import { INPUT } from "../../../lib/steps/inputs.js";
import type { Step } from "../../../lib/steps/step.js";
import { type ClusterApi, withStepApi } from "../access/cluster-api.js";
import { NOT_FOUND, unlessStatus } from "../access/kubernetes-api.js";
import { ownNode } from "../cluster/nodes.js";
import { removedKubeletFlags, updateKubeletFlags } from "./kubelet-flags.js";
import { readSettings, renderSettings } from "./live-settings.js";
import { ignoredByKubeadm, kubeScript, serverVariables } from "./node-scripts.js";
import { renderImagesConfig } from "./render-kubeadm-config.js";
import { mergeChanges } from "./update-settings.js";

const NEXT = "fix the cause (see `journalctl -u kubelet` on the host), then run the same command again";

/** The first minor version whose `kubeadm upgrade` has a phase for CoreDNS. */
const FIRST_MINOR_WITH_ADDON_PHASES = 32;

function upgradeScript(step: Step, file: string, variables: ScriptVariables = {}): string {
  return kubeScript(step, ["kubelet-settings.sh", "kubelet-server.sh", file], {
    as_master: isMaster(step.host),
    ...serverVariables(step),
    ...variables,
  });
}

/** kubeadm stores neither the patches nor the ignored checks, so each upgrade must pass them again. */
function flagsOf(step: Step): { patches: string[]; ignored: string[] } {
  const documents = ["JoinConfiguration", ...(isMaster(step.host) ? ["InitConfiguration"] : [])].map((kind) =>
    documentOf(step.recipe, kind),
  );
  const folder = documents.map((document) => mapAt(document, "patches").directory).find(Boolean);
  const checks = [
    ...documents.flatMap((document) => mapAt(document, "nodeRegistration").ignorePreflightErrors ?? []),
    ...ignoredByKubeadm(step),
  ].map(String);
  // The health gates replace kubeadm's CreateJob check, which gives a pod only 15 s.
  const ignored = checks.some((name) => name.toLowerCase() === "all") ? ["all"] : ["CreateJob", ...checks];
  return { patches: folder ? [`--patches=${folder}`] : [], ignored: [`--ignore-preflight-errors=${ignored.join()}`] };
}

export async function pullImages(step: Step): Promise<void> {
  const text = upgradeScript(step, "pull-images.sh", {
    config: renderImagesConfig(step.recipe),
    removed_flags: removedKubeletFlags(minorOf(step.recipe.kubernetesVersion)),
  });
  await step.change({ title: "pulling the new container images", text });
}

/** Prefetching only speeds up a join. kubeadm pulls what is still missing, and decides whether a failure matters. */
export async function prefetchImages(step: Step): Promise<void> {
  await pullImages(step).catch((error: unknown) => {
    if (toFailure(error).kind !== "FAILURE_KIND_FAILED" || step.signal.aborted) throw error;
    step.note("kubeadm will pull the remaining images.");
  });
}

export async function upgradeControlPlane(step: Step): Promise<void> {
  const { host, recipe } = step;
  const { patches, ignored } = flagsOf(step);
  const verb = INPUT.upgradeLead.read(step) === host.address ? ["apply", recipe.kubernetesVersion, "--yes"] : ["node"];
  const renewal = `--certificate-renewal=${INPUT.renewsCertificates.read(step)}`;
  const text = upgradeScript(step, "upgrade-control-plane.sh", {
    arguments: [...verb, renewal, ...patches, ...ignored],
    can_skip_dns: minorOf(recipe.kubernetesVersion) >= FIRST_MINOR_WITH_ADDON_PHASES,
  });
  await whileNudgingKubelet(step, () => step.change({ title: `kubeadm upgrade ${verb[0]}`, text, next: NEXT }));
}

export async function upgradeKubelet(step: Step): Promise<void> {
  const { host, recipe } = step;
  const { patches, ignored } = flagsOf(step);
  const verb = isMaster(host) ? ["phase", "kubelet-config", ...patches] : [...patches, ...ignored];
  await step.change({
    title: "kubeadm upgrade node",
    text: upgradeScript(step, "upgrade-node.sh", { arguments: verb }),
    next: NEXT,
  });
  const printed = await step.read({
    title: "reading the kubelet's settings",
    text: upgradeScript(step, "read-kubelet-settings.sh"),
  });
  const [written = "", edited = "", fresh = "", earlierArguments = "", flags = ""] = printed.split("\0");
  const wantedArguments = kubeletArgumentsOf(recipe, host);
  const text = upgradeScript(step, "restart-upgraded-kubelet.sh", {
    config: renderSettings(mergeChanges(readSettings(edited), readSettings(written), readSettings(fresh))),
    flags: updateKubeletFlags(
      flags,
      minorOf(recipe.kubernetesVersion),
      JSON.parse(earlierArguments || "{}"),
      wantedArguments,
    ),
    kubelet_arguments: JSON.stringify(wantedArguments),
  });
  await step.change({ title: "restarting the kubelet", text, next: NEXT });
}

const namespace = "kube-system";
const NUDGE_EVERY_MS = 1_000;

/**
 * A kubelet that must replace a static pod sleeps for 10 to 15 s if the old pod has not ended yet. Any change to the
 * old mirror pod wakes it. This only saves time, so its errors are just logged.
 */
async function whileNudgingKubelet(step: Step, work: () => Promise<void>): Promise<void> {
  const ending = new AbortController();
  const { signal } = ending;
  const firstSeen = new Map<string, string>();
  const place = { operation: step.command.operation };
  const note = (error: unknown): void => {
    if (!signal.aborted) logFailure(error, { level: "debug", what: "cannot nudge the kubelet", place });
  };
  const nudge = async (api: ClusterApi): Promise<void> => {
    const fieldSelector = `spec.nodeName=${(await ownNode(step, api)).metadata?.name}`;
    const mirrorPods = { namespace, fieldSelector, labelSelector: "tier=control-plane" };
    for (;;) {
      for (const { metadata: { name = "", uid = "" } = {} } of (await api.core.listNamespacedPod(mirrorPods)).items) {
        if (!firstSeen.has(name)) firstSeen.set(name, uid);
        if (signal.aborted || firstSeen.get(name) !== uid) continue;
        const body = { metadata: { annotations: { "slipway.io/nudged": new Date().toISOString() } } };
        await unlessStatus(NOT_FOUND, api.core.patchNamespacedPod({ name, namespace, body }, api.mergePatch));
      }
      await delay(NUDGE_EVERY_MS, undefined, { signal });
    }
  };
  const keepNudging = async (): Promise<void> => {
    for (;;) {
      await withStepApi(step, nudge).catch(note);
      await delay(NUDGE_EVERY_MS, undefined, { signal });
    }
  };
  keepNudging().catch(note);
  await work().finally(() => ending.abort());
}
