import type { V1Container } from "@kubernetes/client-node";
import { FORBIDDEN, NOT_FOUND, unlessStatus } from "../../access/kubernetes-api.js";
import type { Workload } from "../database/workload.js";

const wordsOf = ({ command = [], args = [] }: V1Container): string => [...command, ...args].join(" ");

export const mentionsStoraged = (container: V1Container): boolean =>
  /nebula-storaged/.test(`${container.image} ${wordsOf(container)}`);

/** Returns the last value of a flag in this text, with the given shell or Kubernetes variables expanded. */
export function flagIn(text: string, flag: string, variables: Record<string, string> = {}): string | undefined {
  const settings = text
    .replace(/^\s*#.*$/gm, "")
    .matchAll(new RegExp(`(?:^|[\\s"'])--?${flag}(?:(?:=| +(?!-))(\\S*)|(?![^\\s"']))`, "g"));
  const last = [...settings].at(-1);
  const value = last && (last[1] ?? "true").replace(/["';]/g, "");
  return value?.replace(
    /\$(?:[({](\w+)[)}]|(\w+))/g,
    (whole, enclosed?: string, bare?: string) => variables[enclosed ?? bare ?? ""] ?? whole,
  );
}

/** Looks flags up on storaged's command line, and then in the ConfigMaps that it mounts. */
export async function readStoragedFlags({
  api,
  set,
  namespace,
}: Workload): Promise<(flag: string) => string | undefined> {
  const { containers = [], volumes = [] } = set.spec?.template.spec ?? {};
  const container = containers.find(mentionsStoraged) ?? containers[0] ?? { name: "" };
  const variables: Record<string, string> = {};
  for (const { name, value, valueFrom } of container.env ?? []) {
    const known = valueFrom?.fieldRef?.fieldPath === "metadata.namespace" ? namespace : value;
    if (known !== undefined) variables[name] = known;
  }
  const files: [string, string][] = [];
  for (const { name, configMap } of volumes) {
    if (!configMap?.name || !container.volumeMounts?.some((mount) => mount.name === name)) continue;
    const reading = unlessStatus(NOT_FOUND, api.core.readNamespacedConfigMap({ namespace, name: configMap.name }));
    files.push(...Object.entries((await unlessStatus(FORBIDDEN, reading))?.data ?? {}));
  }
  const own = files.filter(([name]) => !/graphd|metad/.test(name)).map(([, content]) => content);
  return (flag) => flagIn([...own, wordsOf(container)].join("\n"), flag, variables);
}
