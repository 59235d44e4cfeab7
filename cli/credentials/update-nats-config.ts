import { badInput } from "../../lib/errors.js";

/** A value in nats-server's configuration format, with its place in the text. */
export type ConfigNode = { start: number; end: number } & (
  | { kind: "scalar"; value: string }
  | { kind: "map" | "list"; members: ConfigMember[] }
);

/** An entry of a map, or an item of a list, whose key is empty. */
export interface ConfigMember {
  key: string;
  start: number;
  node: ConfigNode;
}

const BETWEEN_MEMBERS: RegExp = /(?:[\s,;]|(?:#|\/\/).*)*/y;
// The whole file may stand in braces, as JSON does, and more entries may follow them.
const BETWEEN_TOP_MEMBERS: RegExp = /(?:[\s,;{}]|(?:#|\/\/).*)*/y;
const KEY: RegExp = /"(?:[^"\\\n]|\\.)*"|'[^'\n]*'|[^\s:={}[\],;"']+/y;
const AFTER_KEY: RegExp = /\s*[:=]?\s*/y;
const SCALAR: RegExp = /"(?:[^"\\]|\\.)*"|'[^']*'|\(.*?\n\)|[^\s,;{}[\]"']+/sy;

const unquoted = (text: string): string => (/^["']/.test(text) ? text.slice(1, -1) : text);

/** Reads just enough of the format to tell where each value lies. Variables and `include` count as plain entries. */
export function parseNatsConfig(file: string, text: string): ConfigNode {
  let position = 0;
  const take = (pattern: RegExp, expected: string): string => {
    pattern.lastIndex = position;
    const [found] = pattern.exec(text) ?? [];
    if (found === undefined) {
      const line = text.slice(0, position).split("\n").length;
      const next = "correct it, or delete the file to have it written again";
      throw badInput({ code: "BAD_NATS_CONFIG", file, line, message: `${expected} is missing here`, next });
    }
    position += found.length;
    return found;
  };
  const readMembers = (kind: "map" | "list", closer: string | undefined): ConfigMember[] => {
    const members: ConfigMember[] = [];
    for (;;) {
      take(closer ? BETWEEN_MEMBERS : BETWEEN_TOP_MEMBERS, "a separator");
      if (text[position] === closer) return members;
      const start = position;
      const key = kind === "map" ? unquoted(take(KEY, closer ? "a key or a closing brace" : "a key")) : "";
      if (kind === "map") take(AFTER_KEY, "a value");
      members.push({ key, start, node: readValue() });
    }
  };
  const readValue = (): ConfigNode => {
    const start = position;
    if (text[start] !== "{" && text[start] !== "[") {
      const value = unquoted(take(SCALAR, "a value"));
      return { kind: "scalar", value, start, end: position };
    }
    const [kind, closer] = text[position++] === "{" ? (["map", "}"] as const) : (["list", "]"] as const);
    const members = readMembers(kind, closer);
    return { kind, members, start, end: ++position };
  };
  return { kind: "map", members: readMembers("map", undefined), start: 0, end: text.length };
}

/** Other names under which the user may have set the same option. */
const SYNONYMS: Record<string, string[]> = { host: ["net", "listen"], port: ["listen"] };
// Passwords are never compared and always rewritten, since each hash has a new salt and must match the password file.
const PASSWORD = "password";

const fieldOf = (value: unknown, key: string): unknown =>
  typeof value === "object" && value !== null && Object.hasOwn(value, key) ? Reflect.get(value, key) : undefined;

const withoutPasswords = (value: unknown): string | undefined =>
  JSON.stringify(value, (key, each) => (key === PASSWORD ? undefined : each));

function plainValueOf(node: ConfigNode): unknown {
  if (node.kind === "scalar") return node.value;
  return Object.fromEntries(node.members.map(({ key, node: inner }) => [key, plainValueOf(inner)]));
}

/** Returns the key by which two list items count as the same user, export, import, subject or route. */
function identityOf(item: unknown): string {
  if (typeof item !== "object") return String(item).replace(/\/\/[^@]*@/, "//");
  const service = fieldOf(item, "service");
  return String(fieldOf(item, "user") ?? fieldOf(service, "subject") ?? service);
}

/** A map's entries by their key, or a list's items by their identity. */
function membersOf(value: unknown): Map<string, unknown> {
  if (Array.isArray(value)) return new Map(value.map((item) => [identityOf(item), item]));
  return new Map(Object.entries(value ?? {}).filter(([, each]) => each !== undefined));
}

/**
 * Makes a three-way merge. `former` and `wanted` are configurations as Slipway would write them, and their difference
 * is applied to a file that the user may have edited. The user's entries, values and comments stay exactly as they are.
 */
export function updateNatsConfig(file: string, text: string, former: object, wanted: object): string {
  const indentAt = (position: number): string =>
    /^ */.exec(text.slice(text.lastIndexOf("\n", position) + 1, position))?.[0] ?? "";

  const update = (node: ConfigNode, before: unknown, after: unknown, isForced: boolean): string => {
    const asItIs = text.slice(node.start, node.end);
    if (node.kind !== "scalar") return typeof after === "object" ? updateMembers(node, before, after) : asItIs;
    const isOurs = isForced || node.value === String(before);
    return isOurs && node.value !== String(after) ? JSON.stringify(after) : asItIs;
  };

  const updateMembers = (node: ConfigNode & { members: ConfigMember[] }, before: unknown, after: unknown): string => {
    const [had, wants, isList] = [membersOf(before), membersOf(after), node.kind === "list"];
    const present = new Set<string>();
    let position =
      node.members[0]?.start ?? node.start + (/[{[]/.exec(text.slice(node.start, node.end))?.index ?? -1) + 1;
    let [result, isFirst] = [text.slice(node.start, position), true];
    for (const { key, node: inner } of node.members) {
      const name = isList ? identityOf(plainValueOf(inner)) : wants.has(key) ? key : key.toLowerCase();
      const lead = text.slice(position, inner.start);
      position = inner.end;
      const isEdited = inner.kind === "scalar" && !isList && inner.value !== String(had.get(name));
      if (had.has(name) && !wants.has(name) && !isEdited) continue;
      const value = wants.has(name)
        ? update(inner, had.get(name), wants.get(name), isList || name === PASSWORD)
        : text.slice(inner.start, inner.end);
      result += (isFirst ? lead.replace(/^\s*,\s*/, "") : lead) + value;
      present.add(name);
      isFirst = false;
    }
    const indent = indentAt(node.members.at(-1)?.start ?? node.start);
    for (const [name, value] of wants) {
      if ([name, ...(SYNONYMS[name] ?? [])].some((each) => present.has(each))) continue;
      // The user has deleted this entry, so it stays deleted. A list gets all its items back, since the services need
      // them.
      if (!isList && withoutPasswords(had.get(name)) === withoutPasswords(value)) continue;
      const entry = `${isList ? "" : `"${name}": `}${JSON.stringify(value, undefined, 2)}`;
      result += `${isFirst ? "" : ","}${`\n${entry}`.replaceAll("\n", `\n${indent}`)}`;
      isFirst = false;
    }
    return result + text.slice(position, node.end);
  };

  return update(parseNatsConfig(file, text), former, wanted, false);
}
