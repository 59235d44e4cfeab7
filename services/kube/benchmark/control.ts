// The shape of a control, and the kinds of check that the tables of controls are made of.
import type { Document } from "../../../lib/cluster/kubeadm-settings.js";
import {
  type ClusterEvidence,
  type FileMode,
  type Flags,
  type HostEvidence,
  type NodeEvidence,
  Unread,
} from "./evidence.js";

/** A control has the first of these states that any of its verdicts has. With no verdict, it is not applicable. */
export const STATES = ["fail", "unknown", "manual", "pass"] as const;

export interface Verdict {
  state: (typeof STATES)[number];
  detail?: string;
  host?: string;
}

export type Check = (cluster: ClusterEvidence) => Verdict[];

/** What meets a control: a profile, nothing for the reason given, or the owner's own practice. */
export type MetBy = "hardened" | "restricted" | { note: string } | "owner";

export type Control = [id: string, title: string, check: Check, metBy?: MetBy];

export const PASS: Verdict = { state: "pass" };

export const passIf = (isMet: unknown, detail: string): Verdict => (isMet ? PASS : { state: "fail", detail });

/** A control that only a person can judge. */
export const byHand = (id: string, title: string): Control => [id, title, () => [{ state: "manual" }], "owner"];

export type Scope = "masters" | "nodes";

/** Judges each node by one part of its evidence. A part that could not be read is never a pass. */
export function onEach<Part>(
  scope: Scope,
  partOf: (node: NodeEvidence) => Part | Unread,
  judge: (part: Part) => Verdict | Verdict[],
): Check {
  return ({ nodes }) =>
    nodes
      .filter(({ isMaster }) => isMaster || scope === "nodes")
      .flatMap((node) => {
        const part = partOf(node);
        const verdicts = part instanceof Unread ? { state: "unknown" as const, detail: part.reason } : judge(part);
        return [verdicts].flat().map((verdict) => ({ ...verdict, host: node.address }));
      });
}

export const onHosts = (scope: Scope, judge: (host: HostEvidence) => Verdict | Verdict[]): Check =>
  onEach(scope, ({ host }) => host, judge);

export const onKubelets = (judge: (settings: Document) => Verdict): Check =>
  onEach("nodes", ({ kubelet }) => kubelet, judge);

export type FlagRule = (flags: Flags, host: HostEvidence) => Verdict;

export function onFlags(component: string, rule: FlagRule): Check {
  return onHosts(component === "kubelet" ? "nodes" : "masters", (host) => {
    const flags = host.flags[component];
    if (flags) return rule(flags, host);
    const isExternal = component === "etcd" && !host.files["etcd-manifest"];
    return isExternal ? [] : { state: "unknown", detail: `${component} is not running` };
  });
}

export const listIn = (value: unknown): string[] =>
  (Array.isArray(value) ? value.map(String) : String(value ?? "").split(","))
    .map((each) => each.trim())
    .filter(Boolean);

export const isSet =
  (...names: string[]): FlagRule =>
  (flags) => {
    const missing = names.filter((name) => !flags[name]);
    return passIf(missing.length === 0, `--${missing.join(" and --")} is not set`);
  };

/** Go reads 1, t and T as true too. `usual` is what the component does without the flag. */
export const isSwitched =
  (name: string, wanted: boolean, usual: boolean): FlagRule =>
  (flags) => {
    const value = flags[name] === undefined ? usual : /^(1|t|true)$/i.test(flags[name]);
    return passIf(value === wanted, `--${name} is ${value}`);
  };

export const lists =
  (name: string, item: string): FlagRule =>
  (flags) =>
    passIf(listIn(flags[name]).includes(item), `--${name} lacks ${item}`);

export const omits =
  (name: string, item: string): FlagRule =>
  (flags) =>
    passIf(!listIn(flags[name]).includes(item), `--${name} has ${item}`);

export function hasStrongCiphers(value: unknown): Verdict {
  const suites = listIn(value);
  const weak = suites.filter((suite) => !/^TLS_(ECDHE_(RSA|ECDSA)_WITH_)?(AES_\d+_GCM|CHACHA20_POLY1305)/.test(suite));
  if (suites.length === 0) return { state: "fail", detail: "the cipher suites are not limited" };
  return passIf(weak.length === 0, `it accepts ${weak.join(", ")}`);
}

function onFiles(scope: Scope, kind: string, judge: (file: FileMode) => Verdict, ending = ""): Check {
  return onHosts(scope, ({ files }) => (files[kind] ?? []).filter(({ path }) => path.endsWith(ending)).map(judge));
}

/** The files have no permission beyond `allowed`. */
export const modeAtMost = (scope: Scope, kind: string, allowed: number, ending?: string): Check =>
  onFiles(
    scope,
    kind,
    ({ path, mode }) => passIf((mode & ~allowed) === 0, `${path} has mode ${mode.toString(8)}`),
    ending,
  );

export const ownedBy = (scope: Scope, kind: string, wanted = "root:root"): Check =>
  onFiles(scope, kind, ({ path, owner }) => passIf(owner === wanted, `${path} belongs to ${owner}`));
