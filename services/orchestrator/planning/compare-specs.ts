import protobuf from "protobufjs";
import { stringify } from "yaml";
import { isDocument } from "../../../lib/cluster/kubeadm-settings.js";
import { policyOf } from "../../../lib/cluster/rollout-policy.js";
import { entryName } from "../../../lib/clusterfile/app-entries.js";
import { formatTaint } from "../../../lib/clusterfile/taints.js";
import { contracts } from "../../../lib/contracts/codec.js";
import type { ClusterSpec, HostConfig, HostSpec, Taint } from "../../../lib/contracts/types.js";
import { digestOf } from "../../../lib/digest.js";
import { isSecret } from "../../../lib/secrets/likely-secrets.js";
import type { DraftDifference } from "./differences.js";

// The comparison follows the fields of clusterfile.proto, so a new field is compared without an entry here.

/** One value that differs between two Clusterfiles. */
export type Edit = Omit<DraftDifference, "effect">;

type Message = Record<string, unknown>;

/** The subjects of the fields that a Clusterfile spells otherwise than `spec.<field>`. */
const SUBJECTS: Record<string, string> = {
  "spec.configs": "Config",
  "spec.hooks": "Plugin",
  "spec.application": "Application",
  "spec.certificateLifetimeSeconds": "spec.certificates.lifetimeSeconds",
  "spec.waivedChecks": "spec.preflight.waive",
  "spec.sshConfigPath": "spec.ssh.config",
  "spec.policy.maxUnavailable": "spec.upgrade.maxUnavailable",
  "spec.policy.drain": "spec.drain",
  "spec.policy.surge": "spec.surge",
};

/** An item of a list is known by those of these fields that it has. */
const IDENTIFYING_FIELDS: string[] = ["name", "phase", "path", "address"];
const FILE_FIELDS: string[] = ["data", "script", "content", "toml"];
const LONGEST_INLINE_LIST = 80;

const within = (subject: string, name: string): string => SUBJECTS[`${subject}.${name}`] ?? `${subject}.${name}`;

const keysOf = (...maps: (object | undefined)[]): string[] =>
  [...new Set(maps.flatMap((map) => Object.keys(map ?? {})))].sort();

const entryOf = (map: unknown, key: string): unknown =>
  isDocument(map) && Object.hasOwn(map, key) ? map[key] : undefined;

const edit = (subject: string, before: string | undefined, after: string | undefined): Edit[] =>
  before === after ? [] : [{ subject, before, after }];

/** Compares two values of a JSON document, such as kubeadm's. */
export function compareDocuments(subject: string, before: unknown, after: unknown): Edit[] {
  if (digestOf([before, before === undefined]) === digestOf([after, after === undefined])) return [];
  const keys = keysOf(...[before, after].filter(isDocument));
  if (keys.length > 0 && [before, after].every((each) => each === undefined || isDocument(each)))
    return keys.flatMap((key) => compareDocuments(`${subject}.${key}`, entryOf(before, key), entryOf(after, key)));
  const [old, wanted] = [before, after].map((value) => {
    const text = value === undefined ? undefined : stringify(value, { lineWidth: 0, sortMapEntries: true });
    return text?.trimEnd().includes("\n") ? text : text?.trimEnd();
  });
  const name = subject.slice(subject.lastIndexOf(".") + 1);
  const hasSecret = [before, after].some((value) => typeof value === "string" && isSecret(name, value));
  return edit(subject, old, wanted).map((each) => ({ ...each, isSecret: hasSecret }));
}

/** A hostConfig holds the kubelet's settings as JSON, and an app its values. */
function compareTexts(subject: string, before: string | undefined, after: string | undefined): Edit[] {
  if (FILE_FIELDS.some((name) => subject.endsWith(`.${name}`)))
    return edit(subject, before, after).map((each) => ({ ...each, isFile: true }));
  if (!/^spec\.((hosts\[\]\.)?hostConfig\.kubelet|apps\[[^\]]*\]\.values)$/.test(subject))
    return edit(subject, before, after);
  return compareDocuments(subject, JSON.parse(before ?? "{}"), JSON.parse(after ?? "{}"));
}

function compareWords(subject: string, before: string[], after: string[]): Edit[] {
  const lists = [before, after].map((words) =>
    words.map((word) => (/^[^,\n"]+$/.test(word) ? word : JSON.stringify(word))),
  );
  const isLong = lists.some((words) => words.join(", ").length > LONGEST_INLINE_LIST);
  const [old, wanted] = lists.map((words) =>
    words.length === 0 ? undefined : isLong ? `${words.join("\n")}\n` : words.join(", "),
  );
  return edit(subject, old, wanted);
}

function byIdentity(items: Message[]): Map<string, Message> {
  const [found, counts] = [new Map<string, Message>(), new Map<string, number>()];
  for (const item of items) {
    const name = IDENTIFYING_FIELDS.flatMap((field) => item[field] || []).join(", ");
    const count = (counts.get(name) ?? 0) + 1;
    counts.set(name, count);
    found.set(name && count === 1 ? name : `${name} #${count}`.trim(), item);
  }
  return found;
}

function compareLists(type: protobuf.Type, subject: string, before: Message[], after: Message[]): Edit[] {
  const [old, wanted] = [byIdentity(before), byIdentity(after)];
  const edits = [...new Set([...wanted.keys(), ...old.keys()])].flatMap((name) => {
    const [was, is] = [old.get(name), wanted.get(name)];
    const inItem = compareMessages(type, `${subject}[${name}]`, was, is, IDENTIFYING_FIELDS);
    return inItem.length > 0 ? inItem : edit(`${subject}[${name}]`, was && "", is && "");
  });
  const kept = (from: Map<string, Message>, other: Map<string, Message>): string[] =>
    [...from.keys()].filter((name) => other.has(name));
  return [...edits, ...compareWords(`${subject} (order)`, kept(old, wanted), kept(wanted, old))];
}

function compareField(field: protobuf.Field, subject: string, before: unknown, after: unknown): Edit[] {
  const type = field.resolvedType instanceof protobuf.Type ? field.resolvedType : undefined;
  const compare = (name: string, old: unknown, wanted: unknown): Edit[] =>
    type
      ? compareMessages(type, name, old as Message | undefined, wanted as Message | undefined)
      : compareTexts(name, old?.toString(), wanted?.toString());
  if (field.map)
    return keysOf(before as Message, after as Message).flatMap((key) =>
      compare(`${subject}.${key}`, entryOf(before, key), entryOf(after, key)),
    );
  if (field.repeated) {
    const [old = [], wanted = []] = [before, after] as (Message[] | undefined)[];
    if (type && type.name !== "Taint") return compareLists(type, subject, old, wanted);
    const wordOf = (item: unknown): string => (type ? formatTaint(item as Taint) : String(item));
    return compareWords(subject, old.map(wordOf), wanted.map(wordOf));
  }
  if (type || field.options?.proto3_optional) return compare(subject, before, after);
  if (before === !after && field.type === "bool" && after !== undefined) return compare(subject, before, after);
  // Protobuf's default stands for a field that is not set.
  return compare(subject, before || undefined, after || undefined);
}

function compareMessages(
  type: protobuf.Type,
  subject: string,
  before: Message | undefined,
  after: Message | undefined,
  skipped: string[] = [],
): Edit[] {
  if (!before && !after) return [];
  const isSecretFile = before?.secret === true || after?.secret === true;
  // A message of one field only tells an empty value from an absent one, and a Clusterfile has no name for that field.
  const subjectOf = (name: string): string => (type.fieldsArray.length === 1 ? subject : within(subject, name));
  return type.fieldsArray
    .filter(({ name }) => !skipped.includes(name))
    .flatMap((field) => compareField(field, subjectOf(field.name), before?.[field.name], after?.[field.name]))
    .map((each) => (isSecretFile && each.isFile ? { ...each, isSecret: true } : each));
}

const typeNamed = (name: string): protobuf.Type => contracts().lookupType(`slipway.v1.${name}`);

/** The subject of a host that is added or removed. */
export const HOSTS = "spec.hosts";

type HostWithConfig = HostSpec & { hostConfig: HostConfig | undefined };

/** A spec keeps the hostConfig of its groups apart from its hosts, and a Clusterfile has them together. */
function hostsOf({ hosts, groupConfigs }: ClusterSpec): Map<string, HostWithConfig> {
  const configs = new Map(
    groupConfigs.flatMap(({ addresses, hostConfig }) => addresses.map((address) => [address, hostConfig] as const)),
  );
  return new Map(
    hosts.map((host) => [
      host.address,
      { ...host, roles: host.roles.toSorted(), hostConfig: configs.get(host.address) },
    ]),
  );
}

function compareHosts(before: ClusterSpec, after: ClusterSpec): Edit[] {
  const [old, wanted] = [hostsOf(before), hostsOf(after)];
  return [...new Set([...old.keys(), ...wanted.keys()])].flatMap((host) => {
    const [was, is] = [old.get(host), wanted.get(host)];
    const compare = (type: string, subject: string, from?: object, to?: object): Edit[] =>
      compareMessages(typeNamed(type), subject, { ...from }, { ...to }, was ? ["address"] : ["address", "roles"]);
    const edits = [
      ...(was && is ? [] : compareWords(HOSTS, was?.roles ?? [], is?.roles ?? [])),
      ...(is ? compare("HostSpec", `${HOSTS}[]`, was, is) : []),
      ...(is ? compare("HostConfig", `${HOSTS}[].hostConfig`, was?.hostConfig, is.hostConfig) : []),
    ];
    return edits.map((each) => ({ ...each, host }));
  });
}

/** An empty list of apps or of readers means none, which differs from giving no list. */
const noneIfEmpty = (list: { names: string[] } | undefined): { names: string[] } | undefined =>
  list?.names.length === 0 ? { names: ["(none)"] } : list;

/** Fills in the defaults that a file may spell out. */
function comparable(spec: ClusterSpec): Message {
  const { application, configs, policy } = spec;
  return {
    ...spec,
    policy: policyOf(policy),
    apps: spec.apps.map((entry) => ({ ...entry, name: entryName(entry) })),
    configs: configs.map((config) => ({ ...config, restart: noneIfEmpty(config.restart) })),
    application: application && { ...application, launch: noneIfEmpty(application.launch) },
  };
}

/** Compares the documents of each kind, such as KubeletConfiguration. */
export function compareKubeadm(before: Record<string, string>, after: Record<string, string>): Edit[] {
  return keysOf(before, after).flatMap((kind) => {
    const edits = compareDocuments(kind, JSON.parse(before[kind] ?? "{}"), JSON.parse(after[kind] ?? "{}"));
    // A document's header comes and goes with it, and is no setting.
    const isHeader = ({ subject }: Edit): boolean => [`${kind}.apiVersion`, `${kind}.kind`].includes(subject);
    return edits.filter((each) => !isHeader(each) || (each.before && each.after));
  });
}

/** Lists every value that differs. The texts are as the specs have them, with any secrets. */
export function compareSpecs(before: ClusterSpec, after: ClusterSpec): Edit[] {
  // The first two only say how the file arrived at values that other fields hold.
  const skipped = ["secrets", "sshAsWritten", "kubeadmDocuments", "hosts", "groupConfigs"];
  return [
    ...compareMessages(typeNamed("ClusterSpec"), "spec", comparable(before), comparable(after), skipped),
    ...compareKubeadm(before.kubeadmDocuments, after.kubeadmDocuments),
    ...compareHosts(before, after),
  ];
}
