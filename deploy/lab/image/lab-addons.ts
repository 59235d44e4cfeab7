import { join } from "node:path";
import type { Downloads } from "../../../lib/download/downloads.js";
import { badInput } from "../../../lib/errors.js";
import { BlobStore } from "../../../lib/images/blob-store.js";
import { registryFiles } from "../../../lib/images/registry-files.js";
import { addonApp, type ChosenAddon } from "../../base-image/addons/index.js";
import type { Parts } from "../../base-image/assemble.js";
import type { Report } from "../report.js";
import { programImage } from "./container-images.js";
import { condaPrograms, type Sources } from "./sources.js";

/** Traefik is the only add-on whose program Debian or conda-forge has. */
export function checkLabAddons(addons: ChosenAddon[]): void {
  const lacking = addons.map(({ name }) => name).filter((name) => name !== "traefik");
  if (lacking.length === 0) return;
  throw badInput({
    code: "BAD_ADDON",
    message: `the lab has no programs for ${lacking.join(", ")}`,
    next: "give only traefik, or make an image of upstream's releases with `slipway image create`",
  });
}

/** Adds the same app as `image create` does, with a container image that is made of conda-forge's Traefik. */
export async function withLabAddons(
  parts: Parts,
  [traefik]: ChosenAddon[],
  { sources, downloads }: { sources: Sources; downloads: Downloads },
  report: Report,
): Promise<Parts> {
  if (!traefik) return parts;
  const { version } = traefik;
  const { app } = await BlobStore.temporarily((scratch) => addonApp(traefik, downloads, scratch));
  const folder = await condaPrograms(`traefik-${version}`, [`traefik==${version}`], ["bin/traefik"], () =>
    report(`fetching Traefik ${version}`),
  );
  const image = await programImage(`library/traefik:v${version}`, join(folder, "traefik"), sources);
  return { ...parts, addons: [app], containerImages: [...parts.containerImages, registryFiles(image)] };
}
