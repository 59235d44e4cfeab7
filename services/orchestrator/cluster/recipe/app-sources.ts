import { posix } from "node:path";
import { renderedName } from "../../../../lib/clusterfile/host-files.js";
import type { AppLaunch, AppSettings } from "../../../../lib/contracts/types.js";
import type { ImageApp } from "../../../../lib/images/extension.js";
import { appFolder, containedPath } from "../../../../lib/names.js";
import { quote } from "../../../../lib/shell.js";
import type { RootfsDraft } from "./rootfs-draft.js";

// Slipway can wait for, prune and uninstall only an app whose objects it knows. This file recognises those apps.

export type AppSource = Pick<AppLaunch, "kind" | "paths">;

const PLAIN_APPLY: RegExp = /^kubectl +apply( +-f +\w[\w./-]*| +-f +\.[\w./-]*)+$/;

/** Like kubectl, this takes a folder for the manifests that lie directly in it. */
function manifestsAt(written: string, folder: string, rootfs: RootfsDraft): string[] {
  const path = containedPath(posix.join(folder, written).replace(/\/$/, ""));
  if (!path) return [];
  if (rootfs.has(path)) return [path];
  return rootfs.pathsUnder(path).filter((each) => posix.dirname(each) === path && /\.(ya?ml|json)$/.test(each));
}

/** Recognises commands that do nothing but `kubectl apply -f` files of the image, from `folder`. */
export function appliedBy(commands: string[], folder: string, rootfs: RootfsDraft): AppSource | undefined {
  const parts = commands.flatMap((command) => command.split("&&").map((part) => part.trim()));
  if (!parts.every((part) => PLAIN_APPLY.test(part))) return undefined;
  const found = parts.flatMap((part) => part.split(/ +-f +/).slice(1)).map((path) => manifestsAt(path, folder, rootfs));
  return found.every(({ length }) => length > 0) ? { kind: "manifests", paths: found.flat() } : undefined;
}

type App = Pick<ImageApp, "name" | "type" | "commands"> & { paths: string[]; settings: AppSettings | undefined };

/** Returns undefined for an app whose commands or scripts are just run. */
export function sourceOfApp(
  { name, type, commands, paths, settings }: App,
  rootfs: RootfsDraft,
): AppSource | undefined {
  const folder = appFolder(name);
  if (settings?.commands.length) return undefined;
  if (commands.length === 0 && type === "helm") return { kind: "chart", paths: [folder] };
  if (commands.length === 0) {
    // A symbolic link is not in the image's index, but the host can follow it.
    const filesAt = (path: string): string[] =>
      rootfs.pathsUnder(path).length > 0 ? manifestsAt(path, "", rootfs) : [path];
    return type === "kube"
      ? { kind: "manifests", paths: [...new Set(paths.map(renderedName).flatMap(filesAt))] }
      : undefined;
  }
  // The builder gives a packed chart this command.
  const installs = (path: string): boolean =>
    commands.join("\n") === `helm upgrade --install ${quote(name)} ${quote(`./${posix.relative(folder, path)}`)}`;
  const archive = rootfs.pathsUnder(folder).find(installs);
  return archive ? { kind: "chart", paths: [archive] } : appliedBy(commands, folder, rootfs);
}
