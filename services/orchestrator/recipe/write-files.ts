import { appFolder } from "../../../lib/clusterfile/names.js";
import type { ConfigSpec } from "../../../lib/contracts/types.js";
import { renderTemplate, TemplateError } from "../../../lib/template/index.js";
import { applyConfig } from "./apply-config.js";
import { type Findings, inImage } from "./findings.js";
import type { Env } from "./resolve-env.js";
import type { RootfsDraft } from "./rootfs-draft.js";
import type { SelectedApp } from "./select-apps.js";

const TEMPLATE_FOLDERS: string[] = ["etc", "charts", "manifests"];
const TEMPLATE_SUFFIX: RegExp = /(?<=[^/])\.tmpl$/;

const isTemplate = (path: string): boolean => TEMPLATE_SUFFIX.test(path);

export function renderedName(path: string): string {
  return path.replace(TEMPLATE_SUFFIX, "");
}

/** Changes to templates come before rendering and all others after it, so that rendering undoes none. */
export async function writeFiles(
  { configs, apps, env }: { configs: ConfigSpec[]; apps: SelectedApp[]; env: Env },
  rootfs: RootfsDraft,
  findings: Findings,
): Promise<void> {
  const changes = [...apps.flatMap((app) => app.settings?.files ?? []), ...configs];
  const render = async (paths: string[], data: Env): Promise<void> => {
    for (const path of paths.filter(isTemplate)) await renderFile(path, data, rootfs, findings);
  };
  for (const change of changes) if (isTemplate(change.path)) await applyConfig(change, rootfs, findings);
  for (const folder of TEMPLATE_FOLDERS) await render(rootfs.pathsUnder(folder), env);
  for (const app of apps) await render(app.hasEnv ? rootfs.pathsUnder(appFolder(app.name)) : app.paths, app.env);
  for (const change of changes) if (!isTemplate(change.path)) await applyConfig(change, rootfs, findings);
}

async function renderFile(path: string, env: Env, rootfs: RootfsDraft, findings: Findings): Promise<void> {
  const source = await rootfs.readText(path);
  if (source === undefined) return;
  let text = "";
  try {
    text = renderTemplate(source, env);
  } catch (error) {
    if (!(error instanceof TemplateError)) throw error;
    const { line, message, next } = error;
    findings.error({ code: "INVALID_TEMPLATE", file: inImage(path), line, message, next });
  }
  // Even after a fault, or the file's absence would be reported too.
  rootfs.write(renderedName(path), text, rootfs.modeOf(path));
}
