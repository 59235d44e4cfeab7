import { isIP } from "node:net";
import { API_NAME } from "../../../lib/cluster/endpoints.js";
import { type Document, isDocument, mapAt } from "../../../lib/cluster/kubeadm-settings.js";
import { failed } from "../../../lib/errors.js";
import { CERTS_FOLDER } from "../../../lib/hosts/container-runtimes.js";
import { renderRetirement } from "../../../lib/hosts/predecessor.js";
import { renderCode, renderScript } from "../../../lib/hosts/render-script.js";
import { TOML } from "../../../lib/hosts/settings/documents.js";
import type { Step } from "../../../lib/steps/step.js";

export async function retireNames(step: Step): Promise<void> {
  const { domain, external } = step.registry;
  const names = [API_NAME, ...(external || isIP(domain) ? [] : [domain])];
  await step.change({ title: "removing the earlier names", text: renderRetirement("retire-names.sh", { names }) });
}

export async function retireBalancer(step: Step): Promise<void> {
  const text = renderRetirement("retire-balancer.sh", { registry_port: step.registry.port });
  const next = "point them at 127.0.0.1:7443, where Slipway's proxy serves, and run `slipway adopt` again";
  await step.change({ title: "retiring the earlier balancer", text, next });
}

export async function retireRegistry(step: Step): Promise<void> {
  await step.change({ title: "stopping the earlier registry", text: renderRetirement("retire-registry.sh") });
}

/** The plugin that pulls images for CRI, by the version of containerd's configuration. */
const imagesPluginOf = (version: number): string =>
  version >= 3 ? "io.containerd.cri.v1.images" : version === 2 ? "io.containerd.grpc.v1.cri" : "cri";

/** Renders a hosts.toml from the tables `mirrors` and `configs`, which containerd refuses beside a config_path. */
function renderHostsFile(name: string, mirrors: Document, configs: Document): string {
  const tlsOf = (host: string): Document => {
    const { ca_file, cert_file, key_file, insecure_skip_verify } = mapAt(mapAt(configs, host), "tls");
    return {
      ...(Boolean(ca_file) && { ca: ca_file }),
      ...(Boolean(cert_file) && { client: [[cert_file, key_file ?? ""]] }),
      ...(Boolean(insecure_skip_verify) && { skip_verify: true }),
    };
  };
  const urls = [mapAt(mirrors, name).endpoint ?? []]
    .flat()
    .map((url) => String(url).replace(/^(?!\w+:\/\/)/, "https://"));
  const hosts = urls.map((url) => [url, { capabilities: ["pull", "resolve"], ...tlsOf(url.split("/")[2] ?? "") }]);
  return TOML.render({ ...tlsOf(name), host: Object.fromEntries(hosts) });
}

/** Returns a configuration with which CRI reads the cluster's hosts.toml files, and still has the owner's mirrors. */
export function fitToRegistry(text: string): { config: string; files: string[]; other_folders: string[] } {
  const config = text.trim() ? TOML.parse(text) : { version: 2 };
  const ensure = (parent: Document, key: string): Document =>
    Object.assign(parent, { [key]: mapAt(parent, key) })[key] as Document;
  const registry = ["plugins", imagesPluginOf(Number(config.version ?? 1)), "registry"].reduce(ensure, config);
  const [mirrors, configs] = [mapAt(registry, "mirrors"), mapAt(registry, "configs")];
  const withTls = Object.keys(configs).filter((host) => isDocument(mapAt(configs, host).tls));
  const names = [...new Set([...Object.keys(mirrors), ...withTls])];
  if (names.some((name) => !/^[\w[][\w.:[\]-]*$/.test(name))) {
    throw failed({
      code: "CANNOT_ADOPT",
      message: "containerd has a mirror for every registry, or for one whose name cannot be a folder's",
      next: `move its mirrors to ${CERTS_FOLDER}, set the CRI registry's config_path to that folder, and restart containerd`,
    });
  }
  const files = names.flatMap((name) => [
    `${CERTS_FOLDER}/${name}/hosts.toml`,
    renderHostsFile(name, mirrors, configs),
  ]);
  const folders = String(registry.config_path ?? "").split(":");
  delete registry.mirrors;
  for (const host of withTls) delete mapAt(configs, host).tls;
  registry.config_path = CERTS_FOLDER;
  const other_folders = folders.filter((folder) => folder && folder.replace(/\/$/, "") !== CERTS_FOLDER);
  return { config: TOML.render(config), files, other_folders };
}

export async function fitContainerd(step: Step): Promise<void> {
  const reading = renderCode("cat /etc/containerd/config.toml 2>/dev/null || true");
  const present = await step.read({ title: "reading containerd's configuration", text: reading });
  const text = renderScript(["lib/hosts/scripts/containerd.sh", "lib/hosts/predecessor/fit-containerd.sh"], {
    ...{ rootfs: step.recipe.rootfs, present: present.replace(/\n+$/, "") },
    ...fitToRegistry(present),
  });
  await step.change({ title: "fitting containerd to the registry", text });
}
