import { posix } from "node:path";
import type { ImageLayer, Recipe } from "../contracts/types.js";
import { repositoryOf } from "../images/reference.js";

/** A working folder on a host. It goes when the rootfs does. */
export function besideRootfs({ rootfs }: Recipe, name: string): string {
  return posix.join(posix.dirname(rootfs), name);
}

/** Where an image's apps are launched from. A newer version of an app image takes the place of the older. */
export function launchFolder(recipe: Recipe): string {
  return recipe.isAppImage
    ? besideRootfs(recipe, `apps/${repositoryOf(recipe.image).replaceAll("/", "+")}`)
    : recipe.rootfs;
}

const ARCHITECTURES: Record<string, string> = { x86_64: "amd64", aarch64: "arm64", armv7l: "arm", armv6l: "arm" };

/** From the output of `uname -m` to an image's name for it. */
export const architectureOf = (machine: string): string => ARCHITECTURES[machine] ?? machine;

/** The layers that fill a registry: every architecture's where they can share one, the host's own last. */
export function registryLayers({ layers, mixesArchitectures }: Recipe, architecture: string): ImageLayer[] {
  const own = layers[architecture]?.layers ?? [];
  const others = mixesArchitectures ? Object.values(layers).flatMap((list) => list.layers) : [];
  const foreign = new Map(others.map((layer) => [layer.digest, layer]));
  for (const { digest } of own) foreign.delete(digest);
  return [...foreign.values(), ...own].filter(({ hasRegistryFiles }) => hasRegistryFiles);
}
