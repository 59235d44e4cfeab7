import {
  ADDON_MARK,
  ADDON_NEEDS,
  type AddonName,
  isAddonName,
  POD_NETWORKS,
  parseAddressSpans,
} from "../../../../lib/cluster/addons.js";
import { documentOf, mapAt } from "../../../../lib/cluster/kubeadm-settings.js";
import { parseRanges } from "../../../../lib/cluster/ranges.js";
import { Findings } from "../../../../lib/clusterfile/report.js";
import type { Addon, Recipe } from "../../../../lib/contracts/types.js";
import type { Extension, ImageApp } from "../../../../lib/images/extension.js";
import { LABELS } from "../../../../lib/images/labels.js";
import { show, suggest } from "../../../../lib/messages.js";
import type { SelectedApp } from "./resolve-apps.js";
import type { Env } from "./resolve-env.js";
import { sortedRecord } from "./sorted.js";

type Documents = Pick<Recipe, "kubeadmDocuments">;

/** The cluster's env plays no part, since an entry such as Path or Replicas there is meant for something else. */
function settingsOf(name: AddonName, { env: defaults }: ImageApp, given: Env, findings: Findings): Env {
  const known = ADDON_NEEDS[name].settings;
  const refuse = (message: string, next: string): void =>
    findings.error({ code: "INVALID_ADDON_SETTING", message, next });
  for (const key of Object.keys(given).filter((each) => !Object.hasOwn(known, each))) {
    const names = Object.keys(known);
    const next = names.length > 0 ? suggest(key, names) : "give its chart's settings as `values`";
    refuse(`the add-on ${name} has no setting ${show(key)}`, next);
  }
  return sortedRecord(
    Object.entries(known).map(([key, { byDefault, accepts, expected }]): [string, string] => {
      const value = given[key] ?? defaults[key] ?? byDefault;
      if (accepts(value)) return [key, value];
      refuse(`the setting ${key} of the add-on ${name} cannot be ${show(value)}`, `write ${expected}`);
      return [key, byDefault];
    }),
  );
}

/** The entries that an add-on's templates get beside its settings. */
function derivedEnv({ settings }: Addon, documents: Documents): Env {
  const { podSubnet = "" } = mapAt(documentOf(documents, "ClusterConfiguration"), "networking");
  const ranges = parseRanges(String(podSubnet)) ?? [];
  return {
    PodRangeIPv4: ranges.find(({ ipv6 }) => !ipv6)?.text ?? "",
    PodRangeIPv6: ranges.find(({ ipv6 }) => ipv6)?.text ?? "",
    // A template cannot split text.
    AddressList: JSON.stringify(parseAddressSpans(settings.Addresses ?? "")?.map(({ text }) => text)),
  };
}

interface AddonSources {
  extension: Extension;
  labels: Record<string, string>;
  apps: SelectedApp[];
  /** Resolves kubeadm's documents. They come from the rootfs's files, of which the apps' templates are a part. */
  readDocuments(findings: Findings): Promise<Documents>;
}

/** Checks the add-ons' settings, and returns the apps with the env that the add-ons' templates need. */
export async function resolveAddons(
  { extension, labels, apps, readDocuments }: AddonSources,
  findings: Findings,
): Promise<Pick<Recipe, "addons" | "podNetworks"> & { selected: SelectedApp[] }> {
  const addons = [...extension.apps.values()].flatMap((app): Addon[] => {
    const { name, env } = app;
    const version = env[ADDON_MARK];
    if (!version || !isAddonName(name)) return [];
    const selected = apps.find((each) => each.name === name);
    const settings = settingsOf(name, app, selected?.settings?.env ?? {}, findings);
    return [{ name, version, launched: selected !== undefined, settings }];
  });
  const podNetworks = apps
    .map(({ name }) => name)
    .filter((name) => labels[LABELS.cniPrefix + name] || POD_NETWORKS.includes(name));
  if (addons.length === 0) return { addons, podNetworks, selected: apps };
  // The documents are resolved again with the whole recipe, and their problems are reported then.
  const documents = await readDocuments(new Findings());
  const selected = apps.map((app) => {
    const addon = addons.find(({ name }) => name === app.name);
    return addon ? { ...app, env: { ...app.env, ...addon.settings, ...derivedEnv(addon, documents) } } : app;
  });
  return { addons, podNetworks, selected };
}
