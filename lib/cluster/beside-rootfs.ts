import { posix } from "node:path";
import type { Recipe } from "../contracts/types.js";
import { repositoryOf } from "../images/image-name.js";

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
