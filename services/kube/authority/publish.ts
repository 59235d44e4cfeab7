import { authorityId, certificatesIn } from "../../../lib/cluster/authority.js";
import { failed } from "../../../lib/errors.js";
import { INPUT } from "../../../lib/steps/inputs.js";
import type { Step } from "../../../lib/steps/step.js";
import { waitFor } from "../../../lib/waiting.js";
import type { ClusterApi } from "../access/cluster-api.js";
import { allItems, NOT_FOUND, unlessStatus } from "../access/kubernetes-api.js";
import { changeClusterState } from "../cluster/cluster-state.js";
import { nameOf } from "../cluster/pods.js";
import { readAuthorityFiles } from "../kubeadm/authority-files.js";
import { bundleOf, trustedAfter } from "./rotation.js";

const CLUSTER_INFO = { namespace: "kube-public", name: "cluster-info" };
const CLIENT_CAS = { namespace: "kube-system", name: "extension-apiserver-authentication" };
const NAMES_SHOWN = 10;

const idsIn = (bundle = ""): string => certificatesIn(bundle).map(authorityId).sort().join();

/** `kubeadm join` replaces the CA of its discovery file with the one in this ConfigMap. */
async function updateClusterInfo({ core, mergePatch }: ClusterApi, bundle: string): Promise<void> {
  const text = (await unlessStatus(NOT_FOUND, core.readNamespacedConfigMap(CLUSTER_INFO)))?.data?.kubeconfig;
  if (text === undefined) return;
  const kubeconfig = text.replace(/^( *certificate-authority-data:).*$/m, `$1 ${btoa(bundle)}`);
  await core.patchNamespacedConfigMap({ ...CLUSTER_INFO, body: { data: { kubeconfig } } }, mergePatch);
}

/** The controller manager writes these ConfigMaps, from which every pod gets its ca.crt. */
async function awaitRootCaConfigMaps(step: Step, { core }: ClusterApi, bundle: string): Promise<void> {
  const fieldSelector = "metadata.name=kube-root-ca.crt";
  let behind: string[] = [];
  const isPublished = async (): Promise<boolean> => {
    const maps = await allItems((page) => core.listConfigMapForAllNamespaces({ ...page, fieldSelector }));
    behind = maps
      .filter(({ data }) => data?.["ca.crt"] !== bundle && idsIn(data?.["ca.crt"]) !== idsIn(bundle))
      .map(nameOf);
    return behind.length === 0;
  };
  // The failure must come before the step's deadline, to name its cause.
  if (await waitFor(isPublished, { timeoutMs: step.remainingMs * 0.9, signal: step.signal })) return;
  throw failed({
    code: "CA_NOT_PUBLISHED",
    message: `the controller manager has not put the cluster's CA in ${behind.length} of the namespaces`,
    output: behind.slice(0, NAMES_SHOWN).join("\n"),
    next: "read the logs of kube-controller-manager in /var/log/pods on the masters, then run the same command again",
  });
}

/** A later plan names the pods that are older than this, so the time is the API server's. A repeated step keeps it. */
async function notePublication(api: ClusterApi, started: string): Promise<void> {
  const probe = { namespace: "kube-system", dryRun: "All", body: { metadata: { generateName: "slipway-" } } };
  const now = (await api.core.createNamespacedConfigMap(probe)).metadata?.creationTimestamp?.getTime() ?? 0;
  await changeClusterState(api, ({ caPublishedAt = 0 }) => ({
    caPublishedAt: caPublishedAt > Date.parse(started) ? caPublishedAt : now,
  }));
}

/** Brings the copies of the CA that the API holds to what the masters trust after the stage. */
export async function publishAuthority(step: Step, api: ClusterApi): Promise<void> {
  const [stage, files] = [INPUT.caStage.read(step), await readAuthorityFiles(step)];
  const bundle = bundleOf(trustedAfter(stage, files));
  await step.confirm();
  await changeClusterState(api, () => ({ firstCa: files.first }));
  await updateClusterInfo(api, bundle);
  // API servers only ever add to this list, so aggregated API servers would accept the old CA's clients for good.
  if (stage === "finish") {
    const body = { data: { "client-ca-file": bundle } };
    await unlessStatus(NOT_FOUND, api.core.patchNamespacedConfigMap({ ...CLIENT_CAS, body }, api.mergePatch));
  }
  await awaitRootCaConfigMaps(step, api, bundle);
  if (stage === "trust" && files.rotation) await notePublication(api, files.rotation.started);
}
