import { compareVersions, minorOf } from "../../lib/cluster/kubernetes-version.js";
import type { Downloads } from "../../lib/download/downloads.js";
import { badInput, messageOf } from "../../lib/errors.js";
import { kubeadmConstants, newestPatchMarker } from "./releases.js";
import * as table from "./versions.js";

type Reader = Pick<Downloads, "text">;

const CONSTANT_NAMES: table.KubeadmTags = {
  pause: "PauseVersion",
  coredns: "CoreDNSVersion",
  etcd: "DefaultEtcdVersion",
};

async function newestPatch(minorVersion: string, downloads: Reader): Promise<string> {
  const marker = newestPatchMarker(minorVersion);
  const refuse = (cause: string): never => {
    const message = `cannot tell the newest patch of Kubernetes ${minorVersion}: ${cause}`;
    const next = `check that it has been released, or give all three numbers, as in ${minorVersion}.0`;
    throw badInput({ code: "BAD_KUBERNETES_VERSION", message, next });
  };
  const text = await downloads.text(marker).catch((error: unknown) => refuse(messageOf(error)));
  const [, version] = /^v(1\.\d+\.\d+)$/.exec(text.trim()) ?? [];
  return version?.startsWith(`${minorVersion}.`) ? version : refuse(`${marker} names no release of it`);
}

/** Reads the image tags from kubeadm's constants.go. Unlike asking kubeadm, this runs nothing that was downloaded. */
export function tagsInKubeadmSource(source: string): Partial<table.KubeadmTags> {
  return Object.fromEntries(
    Object.entries(CONSTANT_NAMES).flatMap(([part, name]) => {
      const [, tag] = new RegExp(`^[ \\t]*${name}[ \\t]*=[ \\t]*"(v?\\d[\\w.-]*)"`, "m").exec(source) ?? [];
      return tag ? [[part, tag]] : [];
    }),
  );
}

/**
 * Returns the tags as PART=TAG. etcd is never older than in the table's last row, so that an upgrade cannot downgrade
 * it.
 */
async function lookUpTags(kubernetes: string, given: Partial<table.Versions>, downloads: Reader): Promise<string[]> {
  const address = kubeadmConstants(kubernetes);
  const refuse = (cause: string): never => {
    throw table.unknownMinor(kubernetes, given, `cannot look them up: ${cause}`);
  };
  const tags = tagsInKubeadmSource(await downloads.text(address).catch((error: unknown) => refuse(messageOf(error))));
  const { etcd } = table.chooseVersions(`1.${table.NEWEST_KNOWN_MINOR}.0`);
  if (tags.etcd && minorOf(tags.etcd) === minorOf(etcd) && compareVersions(tags.etcd, etcd) < 0) tags.etcd = etcd;
  return table
    .unknownTags(kubernetes, given)
    .map((part) => `${part}=${tags[part] ?? refuse(`${address} has no ${CONSTANT_NAMES[part]}`)}`);
}

/** Finds the version of each part. Upstream is asked only for what neither the request nor the table determines. */
export async function findVersions(request: string, overrides: string[], downloads: Reader): Promise<table.Versions> {
  const [asked, given] = [table.parseKubernetesVersion(request), table.parseOverrides(overrides)];
  const kubernetes = table.hasPatch(asked) ? asked : await newestPatch(asked, downloads);
  const found = table.unknownTags(kubernetes, given).length > 0 ? await lookUpTags(kubernetes, given, downloads) : [];
  return table.chooseVersions(kubernetes, [...found, ...overrides]);
}
