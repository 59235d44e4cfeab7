import { existsSync } from "node:fs";
import { chown, mkdir, open, readFile, realpath, rm, stat } from "node:fs/promises";
import { dirname } from "node:path";
import { isMap, isSeq, parse, parseDocument, type YAMLMap, YAMLSeq } from "yaml";
import { certificatesIn } from "../../lib/cluster/authority.js";
import { badInput, codeOf, messageOf } from "../../lib/errors.js";
import { checkDestination, replaceFile } from "../output/replace-file.js";

const KINDS = ["cluster", "user", "context"] as const;

interface Entry extends Partial<Record<(typeof KINDS)[number], Record<string, string>>> {
  name: string;
}

/** A kubeconfig as the server issues it, with one entry of each kind. */
export type OwnKubeconfig = Record<`${(typeof KINDS)[number]}s`, [Entry]> & { "current-context": string };

/** While a cluster's CA is rotated, its kubeconfigs have both the old CA and the new. */
function shareAuthority(one: unknown, other: unknown): boolean {
  const [ones = [], others = []] = [one, other].map((data) =>
    certificatesIn(Buffer.from(String(data), "base64").toString()),
  );
  return one === other || ones.some(({ raw }) => others.some((each) => each.raw.equals(raw)));
}

/** Only entries that Slipway made for the same cluster are replaced. */
export function mergedKubeconfig(existing: string, own: OwnKubeconfig, suffix = ""): { text: string; context: string } {
  const document = parseDocument(existing.trim() ? existing : "apiVersion: v1\nkind: Config\n");
  const isList = (kind: string): boolean => isSeq(document.get(`${kind}s`)) || document.get(`${kind}s`) == null;
  const isConfig = (document.get("kind") ?? "Config") === "Config";
  if (document.errors.length > 0 || !isMap(document.contents) || !KINDS.every(isList) || !isConfig)
    throw badInput({
      code: "INVALID_KUBECONFIG",
      message: "this file is not a kubeconfig, so it was not changed",
      next: "name another file",
    });
  const find = (kind: string, name: string): YAMLMap | undefined =>
    (document.get(`${kind}s`) as YAMLSeq | undefined)?.items.filter(isMap).find((item) => item.get("name") === name);
  const authority = own.clusters[0].cluster?.["certificate-authority-data"];
  const isOurs = (name: string): boolean =>
    shareAuthority(find("cluster", name)?.getIn(["cluster", "certificate-authority-data"]), authority) &&
    ["cluster", "user"].every((field) => (find("context", name)?.getIn(["context", field]) ?? name) === name);
  const stem = own["current-context"] + suffix;
  let name = stem;
  for (let count = 2; KINDS.some((kind) => find(kind, name)) && !isOurs(name); count++) name = `${stem}-${count}`;

  for (const kind of KINDS) {
    const body =
      kind === "context" ? { ...own.contexts[0].context, cluster: name, user: name } : own[`${kind}s`][0][kind];
    const earlier = find(kind, name);
    // An existing context is kept, since the user may have given it a namespace.
    if (earlier && kind !== "context") earlier.set(kind, document.createNode(body));
    if (earlier) continue;
    if (!isSeq(document.get(`${kind}s`))) document.set(`${kind}s`, new YAMLSeq());
    document.addIn([`${kind}s`], document.createNode({ name, [kind]: body }));
  }
  if (!document.get("current-context")) document.set("current-context", name);
  return { text: document.toString({ lineWidth: 0 }), context: name };
}

export const readOwnKubeconfig = (text: string): OwnKubeconfig => parse(text);

/** Merges into a kubeconfig file while holding the lock file that kubectl uses, and returns the context's name. */
export async function mergeKubeconfig(file: string, own: OwnKubeconfig, suffix = ""): Promise<string> {
  const target = existsSync(file) ? await realpath(file) : file;
  const lock = `${file}.lock`;
  const refuse = (error: unknown): never => {
    const next = codeOf(error) === "EEXIST" ? `wait for kubectl, or remove ${lock}` : "name a file that you may write";
    throw badInput({ code: "FILE_UNWRITABLE", file, message: messageOf(error), next });
  };
  await mkdir(dirname(target), { recursive: true, mode: 0o700 }).catch(refuse);
  await checkDestination(target);
  await (await open(lock, "wx").catch(refuse)).close();
  try {
    const existing = existsSync(target) ? await readFile(target, "utf8").catch(refuse) : "";
    const { text, context } = mergedKubeconfig(existing, own, suffix);
    const owner = await stat(target).catch(() => undefined);
    // Under sudo, the file must keep its owner.
    const keepOwner = async (partial: string): Promise<void> =>
      owner && chown(partial, owner.uid, owner.gid).catch(() => undefined);
    await replaceFile(target, [Buffer.from(text)], { mode: 0o600, check: keepOwner });
    return context;
  } finally {
    await rm(lock, { force: true });
  }
}
