import { isIP } from "node:net";
import type { Readable } from "node:stream";
import { rootCertificates } from "node:tls";
import { architectureOf, registryLayers } from "../../../lib/cluster/rootfs.js";
import { readChunks } from "../../../lib/files.js";
import { renderScript } from "../../../lib/hosts/render-script.js";
import type { BlobStore } from "../../../lib/images/blob-store.js";
import { readImage } from "../../../lib/images/read-image.js";
import { RegistryClient } from "../../../lib/images/registry-client.js";
import { pushImage } from "../../../lib/images/transfer-image.js";
import { hostPort } from "../../../lib/network.js";
import { fetchBlob } from "../../../lib/service/image-client.js";
import { TunnelAgent } from "../../../lib/service/tunnel-agent.js";
import type { Step } from "../../../lib/steps/step.js";
import type { ImageStore } from "../store/image-store.js";
import { type BundledImage, listBundledImages } from "./bundled-images.js";

/** Connects to the external registry through the step's host, so that the host's name resolution and CAs apply. */
async function throughHost(
  step: Step,
  hostAuthorities: string,
  work: (registry: RegistryClient) => Promise<void>,
): Promise<void> {
  const { context, command, host, signal } = step;
  const { domain, port, insecure, username, password, ca } = step.registry;
  const agents = new Map<string, TunnelAgent>();
  const agentFor = (url: URL): TunnelAgent => {
    const address = url.hostname.replace(/^\[|\]$/g, "");
    const isPlain = url.protocol === "http:";
    const authorities = [...rootCertificates, hostAuthorities, ca].filter(Boolean);
    const tls = { ca: authorities, host: address, servername: isIP(address) ? undefined : address };
    const target = { host, address, port: Number(url.port) || (isPlain ? 80 : 443) };
    const agent = agents.get(url.origin) ?? new TunnelAgent(context, command.pool, target, isPlain ? undefined : tls);
    agents.set(url.origin, agent);
    return agent;
  };
  const registry = new RegistryClient({
    base: new URL(`${insecure ? "http" : "https"}://${hostPort(domain, port || (insecure ? 80 : 443))}/v2/`),
    login: async () => (username ? { username, password } : undefined),
    advice: {
      denied: "give externalRegistry a username and password that may push, or push the images to that registry first",
      untrusted: "give its CA as externalRegistry.ca or, for plain HTTP, set externalRegistry.insecure",
    },
    agentFor,
    signal,
  });
  try {
    await work(registry);
  } finally {
    for (const agent of agents.values()) agent.destroy();
  }
}

/** Pushes one image unless the registry has its tag, and returns the outcome for the step's log. */
async function pushIfAbsent(registry: RegistryClient, blobs: BlobStore, bundled: BundledImage): Promise<string> {
  const { repository, reference, digest } = bundled;
  const { statusCode, headers } = await registry.call("HEAD", `./${repository}/manifests/${reference}`, [200, 404]);
  if (statusCode === 200) {
    const isSame = (headers["docker-content-digest"] ?? digest) === digest;
    return isSame ? "is already in the registry" : "is in the registry with another digest, and was not replaced";
  }
  const source = { digest, open: async (blob: string): Promise<Readable> => readChunks(blobs.pathOf(blob)) };
  // An index may name platforms that the cluster image does not carry.
  const image = await readImage(source, (entries) => entries.filter((entry) => blobs.has(entry.digest)));
  await pushImage(registry, { repository, tag: reference === digest ? "" : reference }, image);
  return "pushed";
}

/** Pushes the cluster image's container images to an external registry. An existing tag is never moved. */
export async function pushImages(step: Step, store: ImageStore): Promise<void> {
  const { command, context, recipe } = step;
  const text = renderScript("services/registry/scripts/read-trust.sh");
  const [machine = "", authorities = ""] = (await step.read({ title: "reading the host's CAs", text })).split("\0");
  const layers = registryLayers(recipe, architectureOf(machine));
  const openLayer = (digest: string): Promise<Readable> =>
    fetchBlob(context, command.pool, recipe.imageHolders, digest);
  await store.withScratch((blobs) =>
    throughHost(step, authorities, async (registry) => {
      for (const image of await listBundledImages(layers, openLayer, blobs)) {
        step.note(`${image.repository}:${image.reference} ${await pushIfAbsent(registry, blobs, image)}`);
      }
    }),
  );
}
