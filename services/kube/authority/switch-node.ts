import type { X509Certificate } from "node:crypto";
import type { V1Pod } from "@kubernetes/client-node";
import { CERTIFICATES_SCRIPT, type FoundCertificate, namesIn } from "../../../lib/cluster/certificates.js";
import { type Identity, newKeyLike, signIdentity } from "../../../lib/cluster/issue-certificate.js";
import { isMaster } from "../../../lib/cluster/node-settings.js";
import type { CertificateAuthority } from "../../../lib/contracts/types.js";
import { failed, required } from "../../../lib/errors.js";
import { renderCode, renderScript, scriptSource } from "../../../lib/hosts/render-script.js";
import { INPUT, lifetimeOf } from "../../../lib/steps/inputs.js";
import type { Step } from "../../../lib/steps/step.js";
import { awaitApiReady, type ClusterApi, withStepApi } from "../access/cluster-api.js";
import { describeNode, nodeNamed } from "../cluster/nodes.js";
import { isFinished, isPodReady, isStatic, isTerminating, nameOf, podsOn } from "../cluster/pods.js";
import { servingNames } from "../hardening/kubelet-certificate.js";
import { readAuthorityFiles } from "../kubeadm/authority-files.js";
import {
  authorityThatSigned,
  isKubelets,
  nodeNameIn,
  RESTART_SCRIPT,
  readCertificates,
} from "../kubeadm/certificates.js";
import { heartbeatWatch, requireHealthAfter, requireHealthBefore } from "../rollout/health.js";
import { bundleOf, CA_FILES_SCRIPTS, idOf, trustedAfter } from "./rotation.js";

const OF_CONTROL_PLANE: RegExp =
  /^(apiserver(-kubelet-client)?|(admin|super-admin|controller-manager|scheduler)\.conf)$/;
const COMPONENTS: string[] = ["kube-apiserver", "kube-controller-manager", "kube-scheduler"];
/** With serverTLSBootstrap, a kubelet would ask for another only when this one nears its end. */
const REQUESTED_SERVING = "print_certificate kubelet-requested /var/lib/kubelet/pki/kubelet-server-current.pem";
const RESTART_LABEL = "slipway.io/renewed";

/**
 * A worker's files are not trusted, since the CA that signed them may be unknown by now, or in a stranger's hands. So a
 * kubelet gets only a node's identity. It keeps its key, which never leaves its host.
 */
function kubeletIdentity(step: Step, old: X509Certificate, node: string): Identity {
  return {
    subject: { commonName: `system:node:${node}`, organisation: "system:nodes" },
    publicKey: old.publicKey,
    names: old.subjectAltName ? servingNames(step.recipe, { name: node, address: step.host.address }) : [],
  };
}

/** Returns a path, a certificate and a key for each certificate that none of the `trusted` CAs has signed. */
async function reissueUntrusted(
  step: Step,
  found: FoundCertificate[],
  trusted: CertificateAuthority[],
  signer: CertificateAuthority,
): Promise<string[]> {
  const reissued: string[] = [];
  for (const each of found) {
    const { name, path, certificate } = each;
    const isOurs = isKubelets(each) || (isMaster(step.host) && OF_CONTROL_PLANE.test(name));
    if (!isOurs || authorityThatSigned(certificate, trusted)) continue;
    // A leaked admin.conf is a common reason for a rotation, so the control plane's keys are replaced too.
    const key = isKubelets(each) ? undefined : await newKeyLike(certificate.publicKey);
    const identity = key
      ? { subject: certificate, publicKey: key.publicKey, names: namesIn(certificate) }
      : kubeletIdentity(step, certificate, nodeNameIn(found));
    reissued.push(path, await signIdentity(signer, identity, lifetimeOf(step)), key?.pem ?? "");
    step.note(`signing ${name} with the new CA`);
  }
  return reissued;
}

/** Waits until the node may be disturbed, and returns the ids of its ready pods. */
async function beginTurn(step: Step, node: string): Promise<Set<string | undefined>> {
  const others = step.command.gateways.filter(({ address }) => address !== step.host.address);
  // This master's API server is about to stop, so the others must be there for its clients.
  if (isMaster(step.host)) for (const master of others) await awaitApiReady(step, master);
  let pods: V1Pod[] = [];
  const look = async (api: ClusterApi): Promise<string[]> => {
    pods = await podsOn(api, node);
    return [];
  };
  // The only master's API server may be down for want of the very files that an earlier attempt left half written.
  if (others.length === 0) await withStepApi(step, look).catch(() => step.note("The API does not answer yet."));
  else await requireHealthBefore(step, look, "the Kubernetes API does not answer");
  return new Set(pods.filter((pod) => !isStatic(pod) && isPodReady(pod)).map(({ metadata }) => metadata?.uid));
}

async function requireOwnName(step: Step, api: ClusterApi, name: string): Promise<void> {
  const node = await nodeNamed(api, name);
  if (!node || describeNode(node).address === step.host.address) return;
  throw failed({
    code: "DUPLICATE_NODE_NAME",
    message: `the kubelet's certificate is for the Node ${name}, which is at ${describeNode(node).address}`,
    next: "if the host has moved, run `slipway apply -f FILE`; otherwise remove it with `slipway scale-down`",
  });
}

/** A kubelet that restarts reports its pods as not ready for a moment, so the next node's turn waits for them. */
async function awaitNodeBack(step: Step, node: string, readyBefore: Set<string | undefined>): Promise<void> {
  const components = isMaster(step.host) ? COMPONENTS : [];
  const text = renderCode(
    'cat /etc/kubernetes/manifests/kube-{apiserver,controller-manager,scheduler}.yaml | grep -F "$label"',
    {
      label: RESTART_LABEL,
    },
  );
  const labels = components.length > 0 ? await step.read({ title: "reading the static pods' labels", text }) : "";
  const isRestarted = (component: string, pod: V1Pod): boolean => {
    const { component: name, [RESTART_LABEL]: mark } = pod.metadata?.labels ?? {};
    return isStatic(pod) && name === component && Boolean(mark && labels.includes(mark)) && isPodReady(pod);
  };
  const isAwaited = (pod: V1Pod): boolean =>
    readyBefore.has(pod.metadata?.uid) && !isPodReady(pod) && !isTerminating(pod) && !isFinished(pod);
  const hasReported = heartbeatWatch();
  const faults = async (api: ClusterApi): Promise<string[]> => {
    const pods = await podsOn(api, node);
    return [
      ...((await hasReported(api, node)) ? [] : ["the kubelet has not reported since its restart"]),
      ...components
        .filter((component) => !pods.some((pod) => isRestarted(component, pod)))
        .map((component) => `${component} has not become ready since its restart`),
      ...pods.filter(isAwaited).map((pod) => `the pod ${nameOf(pod)} was ready before, and is not now`),
    ];
  };
  await requireHealthAfter(step, faults, "the node is not healthy with its new CA files");
}

/** Brings one node's trust and certificates to a stage of the rotation or, if there is none, to the cluster's CA. */
export async function switchNode(step: Step): Promise<void> {
  const [stage, asMaster, isUngated] = [INPUT.caStage.read(step), isMaster(step.host), INPUT.ungated.read(step)];
  const [files, found] = await Promise.all([readAuthorityFiles(step), readCertificates(step, REQUESTED_SERVING)]);
  const node = nodeNameIn(found);
  if (!asMaster) await withStepApi(step, (api) => requireOwnName(step, api, node));
  const readyBefore = isUngated ? undefined : await beginTurn(step, node);

  const trusted = trustedAfter(stage, files);
  const signing = required(trusted[0], "the signing CA");
  const signer = files.rotation?.next ?? signing;
  const text = renderScript([...CA_FILES_SCRIPTS, RESTART_SCRIPT, "services/kube/authority/switch-ca.sh"], {
    bundle: bundleOf(trusted),
    first: files.first,
    reissued: await reissueUntrusted(step, found, stage === "trust" ? trusted : [signer], signer),
    as_master: asMaster,
    signing_key: asMaster ? signing.key : "",
    signing_certificate: asMaster && trusted.length > 1 ? signing.certificate : "",
    restart_kubelet: isUngated,
  });
  const next = "read `journalctl -u kubelet` on the host, fix the cause, then run the same command again";
  await step.change({ title: "putting the CA's files to use", text, next });
  if (readyBefore) await awaitNodeBack(step, node, readyBefore);

  const note = renderCode(`${scriptSource(CERTIFICATES_SCRIPT)}put_file "$own_ca_stage" 644 "$stage"`, {
    stage: `${idOf(signer)} ${stage}`,
  });
  await step.change({ title: "noting the stage", text: note });
}
