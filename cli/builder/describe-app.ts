import { readChunks } from "../../lib/files/chunks.js";
import type { ImageApp } from "../../lib/images/extension.js";
import { quote } from "../../lib/shell/quote.js";
import { readTar } from "../../lib/tar/read-tar.js";
import type { Entries, Entry } from "../../lib/tar/write-tar.js";

export async function isPackedChart(path: string, entry: Entry | undefined): Promise<boolean> {
  if (!entry || !("file" in entry) || !/\.(tgz|tar\.gz)$/.test(path)) return false;
  let found = false;
  const look = async ({ path: inner }: { path: string }): Promise<void> => {
    found ||= /^[^/]+\/Chart\.yaml$/.test(inner);
  };
  return readTar(readChunks(entry.file), look).then(
    () => found,
    () => false,
  );
}

/** How an app is launched follows from its files, which come source by source. A mixture has no type. */
export async function describeApp(name: string, sources: Entries[]): Promise<ImageApp> {
  const filesIn = (entries: Entries): string[] =>
    Object.keys(entries).filter((path) => !("folder" in (entries[path] ?? {})));
  const files = [...new Set(sources.flatMap((entries) => filesIn(entries).sort()))];
  const app = { name, type: "", files: [], env: {}, commands: [] };
  const allAre = (kind: RegExp): boolean => files.length > 0 && files.every((file) => kind.test(file));
  if (files.includes("Chart.yaml")) return { ...app, type: "helm", files: [name] };
  if (allAre(/\.ya?ml(\.tmpl)?$/)) return { ...app, type: "kube", files };
  if (allAre(/\.sh(\.tmpl)?$/)) return { ...app, type: "shell", files };
  const [only = ""] = files;
  const isChart = files.length === 1 && (await isPackedChart(only, sources[0]?.[only]));
  return isChart ? { ...app, commands: [`helm upgrade --install ${quote(name)} ${quote(`./${only}`)}`] } : app;
}
