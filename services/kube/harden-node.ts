import { X509Certificate } from "node:crypto";
import type { FoundCertificate } from "../../lib/cluster/certificates.js";
import { KUBELET_SERVING, signsKubelets } from "../../lib/cluster/hardening.js";
import { KUBELET_CONFIG, parseKubeletConfig } from "../../lib/cluster/kubelet-edits.js";
import type { CertificateAuthority } from "../../lib/contracts/types.js";
import { failed, messageOf } from "../../lib/errors.js";
import { renderCode, renderScript } from "../../lib/hosts/render-script.js";
import { INPUT, lifetimeOf } from "../../lib/steps/inputs.js";
import type { Step } from "../../lib/steps/step.js";
import { waitFor } from "../../lib/waiting.js";
import { withStepApi } from "./access/cluster-api.js";
import { gatewayOf } from "./access/gateway.js";
import { isFinished, isPodReady, isStatic, isTerminating, nameOf, podsOn } from "./cluster/pods.js";
import {
  faultOf,
  issueServingPair,
  KUBELET_PORT,
  type ServingPair,
  servedCertificate,
} from "./hardening/kubelet-certificate.js";
import { authorityOf, hardeningVariables, PLACE_FILES_SCRIPT } from "./hardening/place-files.js";
import { readCertificates } from "./kubeadm/certificates.js";
import { type HealthCheck, heartbeatWatch, requireHealthAfter } from "./rollout/health.js";

const SERVING_TIMEOUT_MS: number = 2 * 60_000;

async function readKubelet(step: Step): Promise<{ port: number; hasOwnCertificate: boolean }> {
  const text = renderCode('[ ! -e "$path" ] || cat -- "$path"', { path: KUBELET_CONFIG });
  const settings = parseKubeletConfig(await step.read({ title: "reading the kubelet's settings", text })) ?? {};
  const { port, serverTLSBootstrap, tlsCertFile } = settings;
  return { port: Number(port) || KUBELET_PORT, hasOwnCertificate: Boolean(serverTLSBootstrap || tlsCertFile) };
}

/** The client certificate proves the Node's name even while the API is down. Empty if this CA has not signed it. */
function provenName(found: FoundCertificate[], signer: X509Certificate): string {
  const client = found.find(({ name, certificate }) => name === "kubelet" && certificate.verify(signer.publicKey));
  return /^CN=system:node:(.+)$/m.exec(client?.certificate.subject ?? "")?.[1] ?? "";
}

async function duePair(step: Step, authority: CertificateAuthority): Promise<ServingPair | undefined> {
  const { address, nodeName } = step.host;
  const [found, signer] = [await readCertificates(step), new X509Certificate(authority.certificate)];
  const present = found.find(({ name }) => name === KUBELET_SERVING)?.certificate;
  if (present && !faultOf(present, [signer], address) && !INPUT.renewsCertificates.read(step)) return undefined;
  const node = { name: provenName(found, signer) || nodeName, address };
  return issueServingPair(step.recipe, authority, node, lifetimeOf(step));
}

async function awaitServing(step: Step, authority: CertificateAuthority): Promise<void> {
  const { host } = step;
  const { port, hasOwnCertificate } = await readKubelet(step);
  let fault: string | undefined;
  const isTrusted = async (): Promise<boolean> => {
    fault = await servedCertificate(gatewayOf(step, host), port).then(
      (served) => faultOf(served, [new X509Certificate(authority.certificate)], host.address),
      (error: unknown) => `could not be read from port ${port}: ${messageOf(error)}`,
    );
    return !fault;
  };
  const timeoutMs = Math.min(SERVING_TIMEOUT_MS, step.remainingMs);
  if (await waitFor(isTrusted, { timeoutMs, signal: step.signal })) return;
  throw failed({
    code: "KUBELET_UNVERIFIED",
    message: `the kubelet's serving certificate ${fault}, so the API servers could not reach it for logs and exec`,
    next: hasOwnCertificate
      ? "take serverTLSBootstrap and tlsCertFile out of the kubelet's settings on the host, or put them in the Clusterfile too"
      : "read `journalctl -u kubelet` on the host, fix the cause, then run the same command again",
  });
}

async function readyPodsOn(step: Step): Promise<Set<string | undefined>> {
  const pods = await withStepApi(step, (api) => podsOn(api, step.host.nodeName));
  return new Set(pods.filter((pod) => !isStatic(pod) && isPodReady(pod)).map(({ metadata }) => metadata?.uid));
}

async function awaitPods(step: Step, readyBefore: Set<string | undefined>): Promise<void> {
  const [{ nodeName }, hasReported] = [step.host, heartbeatWatch()];
  const faults: HealthCheck = async (api) => {
    if (!(await hasReported(api, nodeName))) return ["the kubelet has not reported since its restart"];
    return (await podsOn(api, nodeName))
      .filter(
        (pod) => readyBefore.has(pod.metadata?.uid) && !isPodReady(pod) && !isTerminating(pod) && !isFinished(pod),
      )
      .map((pod) => `the pod ${nameOf(pod)} was ready before, and is not now`);
  };
  await requireHealthAfter(step, faults, "the node is not healthy after its kubelet's restart");
}

/** Gives a running node the profile's files and a serving certificate. Only the wait for pods needs the API. */
export async function hardenNode(step: Step): Promise<void> {
  const authority = signsKubelets(step.recipe) ? await authorityOf(step) : undefined;
  const pair = authority && (await duePair(step, authority));
  const readyBefore = INPUT.awaitsPods.read(step) ? await readyPodsOn(step) : undefined;
  const scripts = [PLACE_FILES_SCRIPT, "services/kube/hardening/harden-node.sh"];
  await step.change({ title: "hardening the node", text: renderScript(scripts, hardeningVariables(step, pair)) });
  // A kubelet that is down shows no certificate, and the plan waits for it after its repair.
  if (authority && !INPUT.repairFollows.read(step)) await awaitServing(step, authority);
  if (readyBefore) await awaitPods(step, readyBefore);
}
