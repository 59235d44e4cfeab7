import { launchFolder } from "../cluster/rootfs.js";
import type { Recipe, RootfsFile } from "../contracts/types.js";
import { renderScript } from "./render-script.js";

export interface HelmCall {
  args: string[];
  /** JSON, for `--values -`. */
  values?: string;
  /** The chart's files, for a call that only renders it. Without them, Helm runs in the image's folder. */
  preview?: Pick<RootfsFile, "path" | "content">[];
  /** The app image whose own Helm is preferred, if it is not the recipe's image. */
  appImage?: string;
}

/** Renders a call of Helm on a master. Some of sealer's app images bring their own Helm. */
export function renderHelm(recipe: Recipe, { args, values, preview, appImage }: HelmCall): string {
  const own = launchFolder(appImage ? { ...recipe, isAppImage: true, image: appImage } : recipe);
  return renderScript("lib/hosts/scripts/run-helm.sh", {
    folder: appImage ? "/" : launchFolder(recipe),
    program_folders: `${own}/bin:${recipe.rootfs}/bin`,
    files: (preview ?? []).flatMap(({ path, content }) => [path, Buffer.from(content).toString("base64")]),
    values: values || "{}",
    helm_arguments: args,
    is_preview: preview !== undefined,
  });
}
