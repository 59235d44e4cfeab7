import type { ImageLayer, Recipe } from "../contracts/types.js";

/** The layers that fill a registry: every architecture's where they can share one, the host's own last. */
export function registryLayers({ layers, mixesArchitectures }: Recipe, architecture: string): ImageLayer[] {
  const own = layers[architecture]?.layers ?? [];
  const others = mixesArchitectures ? Object.values(layers).flatMap((list) => list.layers) : [];
  const foreign = new Map(others.map((layer) => [layer.digest, layer]));
  for (const { digest } of own) foreign.delete(digest);
  return [...foreign.values(), ...own].filter(({ hasRegistryFiles }) => hasRegistryFiles);
}
