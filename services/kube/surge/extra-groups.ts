import { sha256 } from "../../../lib/digest.js";
import { FORMAT_VERSION, readable } from "../../../lib/format-version.js";
import { isTerminating } from "../cluster/pods.js";
import type { MachineApi, MachineGroup } from "./machine-apis.js";

/** The label's value is the UID of kube-system in the cluster that the capacity is for. */
export const OWNER_LABEL = "slipway.io/surge-for";
const NOTE = "slipway.io/surge";
const LONGEST_LABEL = 63;
const MANUAL = "manual";

interface Note {
  version: number;
  source: string;
  reservation: string;
}

export function noteOn({ metadata }: MachineGroup): Note {
  return readable<Note>(
    `the annotation ${NOTE} of ${metadata.name}`,
    JSON.parse(metadata.annotations?.[NOTE] ?? '{"version": 1}'),
  );
}

/**
 * A group that `surge up` reserved serves any upgrade. One that an earlier upgrade left does not, since its template
 * may be older.
 */
export function servesAs(extra: MachineGroup, source: MachineGroup, reservation: string): boolean {
  const note = noteOn(extra);
  return (
    !isTerminating(extra) &&
    note.source === source.metadata.name &&
    [reservation || MANUAL, MANUAL].includes(note.reservation)
  );
}

/** The name is deterministic, so that two deliveries of a step create one group, and must fit a label's value. */
export function nameForExtra(source: string, taken: string[]): string {
  for (let attempt = 0; ; attempt++) {
    const isPlain = attempt === 0 && `${source}-upgrade`.length <= LONGEST_LABEL;
    const name = isPlain
      ? `${source}-upgrade`
      : `${source.slice(0, 48).replace(/[.-]+$/, "")}-${sha256(`${source} ${attempt}`).slice(0, 6)}-upgrade`;
    if (!taken.includes(name)) return name;
  }
}

/** The copy has one replica and none of the source's metadata, so that no owner, autoscaler or topology claims it. */
export function extraGroup(
  api: MachineApi,
  source: MachineGroup,
  { name, owner, reservation }: Record<"name" | "owner" | "reservation", string>,
): object {
  const { selector, template } = source.spec ?? {};
  const labels = { ...api.labelsFor(source), [OWNER_LABEL]: owner };
  const relabelled = (given: Record<string, string> = {}): Record<string, string> => ({
    ...Object.fromEntries(Object.entries(given).filter(([key]) => !key.startsWith("topology.cluster.x-k8s.io/"))),
    ...labels,
    [api.nameLabel]: name,
  });
  const note: Note = { version: FORMAT_VERSION, source: source.metadata.name, reservation: reservation || MANUAL };
  const matchExpressions = selector?.matchExpressions?.filter(({ key }) => key !== api.nameLabel);
  return {
    apiVersion: `${api.group}/${api.version}`,
    kind: api.kind,
    metadata: { name, namespace: source.metadata.namespace, labels, annotations: { [NOTE]: JSON.stringify(note) } },
    spec: {
      ...source.spec,
      replicas: 1,
      paused: undefined,
      selector: { matchExpressions, matchLabels: relabelled(selector?.matchLabels) },
      template: { ...template, metadata: { ...template?.metadata, labels: relabelled(template?.metadata?.labels) } },
    },
  };
}
