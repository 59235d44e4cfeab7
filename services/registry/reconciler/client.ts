import { renderCode, renderScript } from "../../../lib/host-script/render-script.js";
import type { Step } from "../../../lib/steps/step.js";
import { authorityOf } from "./authority.js";
import { renderClient } from "./render-client.js";

export async function ensureClient(step: Step): Promise<void> {
  const self = step.host.address;
  const replicas = step.command.registryHosts.map(({ address }) => address);
  const { files, hostsLines } = renderClient({
    registry: step.registry,
    replicas: replicas.toSorted((a, b) => Number(b === self) - Number(a === self)),
    hasProxy: step.recipe.hasOptionalScripts,
    caCertificate: (await authorityOf(step))?.certificate ?? step.registry.ca,
  });
  const text = renderScript("services/registry/scripts/ensure-client.sh", {
    files: files.flatMap(({ path, mode, content }) => [path, mode, content]),
    hosts_lines: hostsLines,
  });
  await step.change({ title: "setting up the registry client", text });
}

export async function removeClient(step: Step): Promise<void> {
  const text = renderCode("release registry-client\nset_hosts_lines registry");
  await step.change({ title: "removing the registry client", text });
}
