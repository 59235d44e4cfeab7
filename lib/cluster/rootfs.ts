import { posix } from "node:path";
import type { ImageLayer, Recipe } from "../contracts/types.js";
import { repositoryOf } from "../images/reference.js";

/** The folder of a rootfs in which an image may bring `igzip`, which is then used to unpack the layers that follow. */
export const DECOMPRESSOR_FOLDER = "libexec/decompressor";

/** Returns the path of a working folder on a host, which is removed together with the rootfs. */
export function besideRootfs({ rootfs }: Recipe, name: string): string {
  return posix.join(posix.dirname(rootfs), name);
}

/**
 * Returns the folder that an image's apps are launched from. A newer version of an app image replaces the older there.
 */
export function launchFolder(recipe: Recipe): string {
  return recipe.isAppImage
    ? besideRootfs(recipe, `apps/${repositoryOf(recipe.image).replaceAll("/", "+")}`)
    : recipe.rootfs;
}

const ARCHITECTURES: Record<string, string> = { x86_64: "amd64", aarch64: "arm64", armv7l: "arm", armv6l: "arm" };

/** Converts the output of `uname -m` to the name that images use for that architecture. */
export const architectureOf = (machine: string): string => ARCHITECTURES[machine] ?? machine;

/**
 * Returns the layers that fill a registry, the host's own last. Other architectures' are included if they can share it.
 */
export function registryLayers({ layers, mixesArchitectures }: Recipe, architecture: string): ImageLayer[] {
  const own = layers[architecture]?.layers ?? [];
  const others = mixesArchitectures ? Object.values(layers).flatMap((list) => list.layers) : [];
  const foreign = new Map(others.map((layer) => [layer.digest, layer]));
  for (const { digest } of own) foreign.delete(digest);
  return [...foreign.values(), ...own].filter(({ hasRegistryFiles }) => hasRegistryFiles);
}
