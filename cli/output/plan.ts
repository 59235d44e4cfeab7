import { addressToNumber } from "../../lib/clusterfile/addresses.js";
import type { Change, Difference, Impact, PlanSummary } from "../../lib/contracts/types.js";
import { counted, indented, type Line, type Style, table, visible } from "./text.js";

const RANGES_NAMED = 3;
const SUBJECTS_NAMED = 3;
/** Of more variants of one action or subject than this, the others are only counted. */
const VARIANTS_SHOWN = 5;
/** A reviewer must see every host that loses something. */
const DESTRUCTIVE: RegExp = /^(remove|delete|abandon|drop)/;

export interface PlanView {
  /** Shows the steps, and every host and variant. */
  verbose?: boolean | undefined;
}

export const isEmptyPlan = (plan: PlanSummary): boolean => plan.changes.length + plan.steps.length === 0;

function grouped<T>(items: T[], keyOf: (item: T) => string): [T, ...T[]][] {
  const groups = new Map<string, [T, ...T[]]>();
  for (const item of items) {
    const key = keyOf(item);
    if (!groups.get(key)?.push(item)) groups.set(key, [item]);
  }
  return [...groups.values()];
}

const follows = (address: string, earlier: string): boolean =>
  [address, earlier].every((each) => /^[\d.]+$/.test(each)) &&
  addressToNumber(address) === addressToNumber(earlier) + 1n;

/** Names a few hosts one by one, and more by their number and their ranges of addresses. */
function hostList(addresses: string[], namesAll = false): string {
  const hosts = [...new Set(addresses)];
  if (hosts.length <= RANGES_NAMED) return hosts.join(", ");
  const runs: string[][] = [];
  for (const host of hosts.toSorted(new Intl.Collator("en", { numeric: true }).compare)) {
    if (follows(host, runs.at(-1)?.at(-1) ?? "")) runs.at(-1)?.push(host);
    else runs.push([host]);
  }
  const named = namesAll ? runs : runs.slice(0, RANGES_NAMED);
  const ranges = named.map((run) => (run.length > 1 ? `${run[0]}-${run.at(-1)}` : run[0]));
  return `${counted(hosts.length, "host")} (${ranges.join(", ")}${named.length < runs.length ? ", ..." : ""})`;
}

const KINDS: Record<string, { sign: string; style: Style }> = {
  added: { sign: "+", style: "green" },
  changed: { sign: "~", style: "yellow" },
  removed: { sign: "-", style: "red" },
};

/** The kind and the noun of each change that adds or removes a member. */
const MEMBERSHIP: Record<string, [kind: string, noun: string]> = {
  "add-master": ["added", "master"],
  "add-worker": ["added", "worker"],
  "remove-master": ["removed", "master"],
  "remove-worker": ["removed", "worker"],
  delete: ["removed", "host"],
};

/** The other things that a change adds, changes or removes. */
const OTHER_THINGS: Record<string, [kind: string, words: string]> = {
  "add-replica": ["added", "registry replicas"],
  "add-images": ["added", "container images"],
  "add-storage-host": ["added", "storage hosts"],
  "surge-up": ["added", "extra capacity"],
  "grant-role": ["added", "role bindings"],
  "revoke-role": ["removed", "role bindings"],
  "launch-app": ["changed", "apps"],
  restore: ["changed", "all that the cluster stores"],
  "drop-encryption-key": ["removed", "the old encryption key"],
  "remove-app": ["removed", "apps"],
  "remove-replica": ["removed", "registry replicas"],
  "remove-configmap": ["removed", "a ConfigMap"],
  "drop-storage-host": ["removed", "storage hosts"],
  "surge-down": ["removed", "extra capacity"],
  "delete-claim": ["removed", "claims"],
  "abandon-volume": ["removed", "the data in local volumes"],
};

function summaryOf(kind: string, { changes, differences }: PlanSummary): string {
  const members = Object.entries(MEMBERSHIP).flatMap(([action, [ofKind, noun]]) => {
    const count = ofKind === kind ? changes.filter((each) => each.action === action).length : 0;
    return count > 0 ? counted(count, noun) : [];
  });
  const actions = new Set(changes.map(({ action }) => action));
  const things = Object.entries(OTHER_THINGS).flatMap(([action, [ofKind, words]]) =>
    ofKind === kind && actions.has(action) ? words : [],
  );
  const passing = new Set(changes.filter(({ action }) => MEMBERSHIP[action]).map(({ host }) => host));
  // What a host brings along or takes away is counted with that host.
  const isOwn = ({ hosts }: Difference): boolean => hosts.length === 0 || hosts.some((host) => !passing.has(host));
  const subjects = [
    ...new Set(differences.filter((each) => each.kind === kind && isOwn(each)).map(({ subject }) => subject)),
  ];
  const more = subjects.length > SUBJECTS_NAMED ? [counted(subjects.length - SUBJECTS_NAMED, "more setting")] : [];
  const others = kind === "changed" ? changes.filter(({ host }) => !passing.has(host)) : [];
  const hosts = new Set(others.map(({ host }) => host).filter(Boolean));
  const places = hosts.size > 0 ? [counted(hosts.size, "host")] : [];
  const parts = [...members, ...places, ...things, ...subjects.slice(0, SUBJECTS_NAMED).map(visible), ...more];
  const changesCluster = others.some(({ action }) => !/^(install|save-clusterfile|unplanned)$/.test(action));
  return parts.join(", ") || (changesCluster ? "the cluster" : "nothing");
}

function impactRows({ disturbances, apiOutage }: Impact, { changes }: PlanSummary, { verbose }: PlanView): string[][] {
  const has = (action: string): boolean => changes.some((each) => each.action === action);
  const rows = disturbances.map(({ what, hosts }) => [
    `${what.replace(/^./, (first) => first.toUpperCase())}:`,
    hostList(hosts, verbose),
  ]);
  const api = apiOutage ? `away ${apiOutage}` : has("install") ? "starts with this install" : "stays available";
  return [
    ...(rows.length > 0 ? rows : [["Disturbed:", "no node is drained or restarted"]]),
    ["Kubernetes API:", api],
    ...(has("unplanned") ? [["Not planned:", "some edits, which may disturb more than this"]] : []),
  ];
}

function summaryLines(plan: PlanSummary, view: PlanView): Line[] {
  const { impact } = plan;
  // An operation's stored plan has only its changes and its steps.
  if (!impact) return [];
  const kinds = Object.keys(KINDS);
  const rows = [
    ...kinds.map((kind) => [`${kind.replace(/^./, (first) => first.toUpperCase())}:`, summaryOf(kind, plan)]),
    ...impactRows(impact, plan, view),
  ];
  return indented(table(rows)).map((text, index) => {
    const [label, value = ""] = rows[index] ?? [];
    if (index < kinds.length) return value === "nothing" ? text : { text, style: KINDS[kinds[index] ?? ""]?.style };
    return label === "Kubernetes API:" && impact.apiOutage ? { text, style: "red" } : text;
  });
}

function changeLines(changes: Change[], { verbose }: PlanView): string[] {
  const rows = grouped(changes, ({ action }) => action).flatMap((ofAction) => {
    const [{ action }] = ofAction;
    const showsAll = verbose || DESTRUCTIVE.test(action);
    const variants = grouped(ofAction, ({ host, detail }) => JSON.stringify([host === "", detail]));
    const folded = showsAll ? [] : variants.filter(([{ host }]) => host).slice(VARIANTS_SHOWN);
    const hostsOf = (group: Change[]): string =>
      hostList(
        group.flatMap(({ host }) => host || []),
        showsAll,
      );
    const isFolded = new Set(folded);
    return [
      ...variants.filter((group) => !isFolded.has(group)).map((group) => [action, hostsOf(group), group[0].detail]),
      ...(folded.length > 0 ? [[action, hostsOf(folded.flat()), "with other details, which --verbose shows"]] : []),
    ];
  });
  // A list of hosts can be long, so only the actions are aligned.
  return indented(table(rows.map(([action = "", ...rest]) => [action, rest.filter(Boolean).join(": ")])));
}

const DIFF_STYLES: Record<string, Style> = { "+": "green", "-": "red", "@": "cyan" };

function differenceLines(difference: Difference, { verbose }: PlanView): Line[] {
  const { kind, subject, hosts, oldValue, newValue, diff, effect, omission } = difference;
  const { sign = "~", style } = KINDS[kind] ?? {};
  const [before, after] = [oldValue || '""', newValue || '""'];
  const values = { added: after, removed: before }[kind] ?? `${before} -> ${after}`;
  // An app's object is only named.
  const hasNoValue = diff || subject.startsWith("app ");
  const shown = omission ? [newValue, `(${omission})`].filter(Boolean).join(" ") : hasNoValue ? "" : values;
  const place = hosts.length > 0 ? `on ${hostList(hosts, verbose)}` : "";
  const notes = [place, effect].filter(Boolean).join(": ");
  return [
    { text: visible(`  ${sign} ${subject}${shown && `: ${shown}`}`), style },
    ...(notes ? [`      ${notes}`] : []),
    ...(diff ? diff.split("\n") : []).map((line) => ({
      text: `      ${visible(line)}`,
      style: DIFF_STYLES[line.charAt(0)],
    })),
  ];
}

function differencesLines(differences: Difference[], view: PlanView): Line[] {
  return grouped(differences, ({ subject }) => subject).flatMap((variants) => {
    const folded = view.verbose ? [] : variants.slice(VARIANTS_SHOWN);
    const others = hostList(folded.flatMap(({ hosts }) => hosts));
    return [
      ...variants.slice(0, variants.length - folded.length).flatMap((each) => differenceLines(each, view)),
      ...(folded.length > 0 ? [`      and in other ways on ${others}, which --verbose shows`] : []),
    ];
  });
}

/** Consecutive steps of one phase share a line. */
function stepLines({ steps }: PlanSummary): string[] {
  const phases: { phase: string; places: string[]; noun: string }[] = [];
  for (const { phase, host, subject } of steps) {
    if (phases.at(-1)?.phase !== phase) phases.push({ phase, places: [], noun: host ? "host" : "space" });
    if (host || subject) phases.at(-1)?.places.push(host || subject);
  }
  const where = (places: string[], noun: string): string =>
    places.length > RANGES_NAMED ? counted(places.length, noun) : places.join(", ") || "cluster";
  return indented(table(phases.map(({ phase, places, noun }) => [phase, where(places, noun)])));
}

const section = (title: string, lines: Line[]): Line[] =>
  lines.length > 0 ? ["", { text: title, style: "bold" }, ...lines] : [];

/** A summary comes first, then the changes, and then the old and new values. */
export function renderPlan(plan: PlanSummary, view: PlanView = {}): Line[] {
  const differences = section("Differences:", differencesLines(plan.differences, view));
  if (isEmptyPlan(plan)) return [`Nothing to do for the cluster ${plan.cluster}.`, ...differences];
  const steps = counted(plan.steps.length, "step");
  return [
    { text: `Plan for the cluster ${plan.cluster}${plan.image && ` (${plan.image})`}:`, style: "bold" },
    ...summaryLines(plan, view),
    ...section("Changes:", changeLines(plan.changes, view)),
    ...differences,
    ...(view.verbose ? section(`In ${steps}:`, stepLines(plan)) : ["", `In ${steps}, which --verbose lists.`]),
    ...(plan.digest ? [`Digest: ${plan.digest}`] : []),
  ];
}
