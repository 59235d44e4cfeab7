import { isDeepStrictEqual } from "node:util";
import { externalEtcdOf, runsEtcd } from "../../../lib/cluster/external-etcd.js";
import { basesIn } from "../../../lib/clusterfile/bases/read-with-bases.js";
import { type LocalSource, sourceOf } from "../../../lib/clusterfile/local-source.js";
import { parseClusterfile } from "../../../lib/clusterfile/parse-clusterfile.js";
import { hostSpecCodec } from "../../../lib/contracts/codecs.js";
import type {
  Clusterfile,
  ClusterSpec,
  Difference,
  HostSpec,
  LiveCluster,
  LocalInputs,
  Problem,
} from "../../../lib/contracts/types.js";
import { scrub, scrubWidely, secretsOf } from "../../../lib/secrets/scrub.js";
import type { DesiredCluster } from "../cluster/desired-cluster.js";
import { MASK, maskedSpec, savedClusterfileOf } from "../cluster/export/saved-clusterfile.js";
import { editsSince, lastApplied, type RecordedSettings } from "./clusterfile-edits.js";
import { compareSpecs } from "./compare-specs.js";
import { showDifferences } from "./differences.js";
import type { Draft } from "./draft.js";
import { hooksNotRun, withEffects } from "./edit-effects.js";

// The pure parts of a plan for the role `plan`, whose file nobody has reviewed yet. Nothing that such a caller sees may
// depend on whether a text of its own equals a secret. Even a mask would tell, so its texts never meet the recorded
// secrets on their way back to it.

/** Gives the file a stand-in for each secret that it names and that the client did not send. */
export function withStandIns(clusterfile: Clusterfile): Clusterfile {
  const sent = sourceOf(clusterfile.local);
  const [files, env] = [new Map<string, string>(), new Map<string, string>()];
  const note = (values: Map<string, string>, name: string, value: string | undefined): string => {
    values.set(name, value ?? values.get(name) ?? `stand-in-${files.size + env.size}-of-a-secret`);
    return values.get(name) ?? "";
  };
  const source: LocalSource = {
    file: (path) => note(files, path, sent.file(path)),
    // A job that is denied a secret often has its variable all the same, with no value.
    env: (name) => note(env, name, sent.env(name) || undefined),
    sshConfig: () => undefined,
  };
  const content = clusterfile.content ?? Buffer.from(clusterfile.text ?? "");
  parseClusterfile(clusterfile.name, content, source, undefined, basesIn(clusterfile.bases));
  const local: LocalInputs = {
    ...{ files: Object.fromEntries(files), env: Object.fromEntries(env) },
    ...{ sshConfig: {}, sshConfigPath: "" },
  };
  return { ...clusterfile, local };
}

type Field = keyof ClusterSpec;

/** Edits of these fields reach no template, and make Slipway neither connect anywhere nor read a host's files. */
const HARMLESS: Field[] = [
  ...(["image", "hooks", "hostAliases", "hostSettings", "policy"] as const),
  ...(["waivedChecks", "certificateLifetimeSeconds", "security", "upkeep", "snapshots"] as const),
];

/** These fields are rendered together, so an edit of one could print or guess a secret of another. */
const RENDERED: Field[] = ["env", "configs", "application"];

/** A host's settings come from both fields. They are compared with Slipway's ledger there, and with no other file. */
const HOST_CONFIG: Field[] = ["hostConfig", "groupConfigs"];

/** The record decides these, whatever the file says. The hosts are merged one by one. */
const NOT_COMPARED: Field[] = ["name", "agentPool", "secrets", "ssh", "sshAsWritten", "sshConfigPath", "hosts"];

export interface RestrictedSpec {
  /** The recorded spec, with those of the caller's edits that are safe to plan. It has the file's hosts only. */
  spec: ClusterSpec;
  /** The subjects of the other edits. */
  unplanned: string[];
  /** The cluster has secrets, so a text that the planner wrote may have a mask in it. */
  hasSecrets: boolean;
}

const holdsSecret = (value: unknown): boolean => JSON.stringify(value ?? "").includes(MASK);

/** A field that is not listed in this file is never planned, so a new one is safe until someone has judged it. */
export function restrictedSpec(
  own: ClusterSpec,
  recorded: RecordedSettings,
  live: LiveCluster | undefined,
): RestrictedSpec {
  const secrets = secretsOf(recorded.spec, recorded.recipe);
  const [wanted, onRecord] = [maskedSpec(savedClusterfileOf(own)), maskedSpec(savedClusterfileOf(recorded.spec))];
  // The cluster may have secrets that another installation gave it.
  const known = [onRecord, ...(live?.clusterfile?.spec ? [maskedSpec(live.clusterfile)] : [])];
  const isOpen = (field: Field): boolean => !known.some((spec) => holdsSecret(spec[field]));
  const documents = JSON.stringify(
    [recorded.recipe, live?.state].map((source) =>
      Object.values(source?.kubeadmDocuments ?? {}).map((text): unknown => JSON.parse(text)),
    ),
  );
  // A plan has the masters read an external etcd's credentials, and call its endpoints by their aliases.
  const redirectsEtcd = (field: Field): boolean =>
    field === "kubeadmDocuments"
      ? !isDeepStrictEqual(externalEtcdOf(own), externalEtcdOf(recorded.spec)) ||
        (runsEtcd(own) && !runsEtcd(recorded.recipe))
      : field === "hostAliases" && !runsEtcd(recorded.recipe);
  const mayPlan = (field: Field): boolean => {
    if (redirectsEtcd(field)) return false;
    if (RENDERED.includes(field)) return [...RENDERED, "hosts" as const].every(isOpen);
    if (HOST_CONFIG.includes(field)) return HOST_CONFIG.every(isOpen);
    if (field === "kubeadmDocuments") return isOpen(field) && scrubWidely(documents, secrets) === documents;
    return HARMLESS.includes(field) && isOpen(field);
  };
  const fields = (Object.keys({ ...onRecord, ...wanted }) as Field[]).filter((field) => !NOT_COMPARED.includes(field));
  const taken = (from: ClusterSpec, chosen: Field[]): Partial<ClusterSpec> =>
    Object.fromEntries(chosen.map((field) => [field, from[field]]));

  const recordedHosts = new Map(recorded.spec.hosts.map((host) => [host.address, host]));
  const hosts = own.hosts.flatMap(({ address, roles, labels, taints }) => {
    const host = recordedHosts.get(address);
    return host ? { ...host, roles, labels, taints } : [];
  });
  const hostsIn = (saved: ClusterSpec): HostSpec[] => {
    const kept = new Map(saved.hosts.map((host) => [host.address, host]));
    const unset = { roles: [], labels: {}, taints: [], hostname: "" };
    return hosts.map(({ address }) => ({ ...(kept.get(address) ?? hostSpecCodec.create({ address })), ...unset }));
  };
  const withheld = taken(
    wanted,
    fields.filter((field) => !mayPlan(field)),
  );
  const edits = compareSpecs(
    { ...onRecord, hosts: hostsIn(onRecord) },
    { ...onRecord, ...withheld, hosts: hostsIn(wanted) },
  );
  return {
    spec: {
      ...{ ...recorded.spec, ...taken(own, fields.filter(mayPlan)) },
      ...{ hosts, secrets: [...recorded.spec.secrets, ...own.secrets] },
    },
    unplanned: [...new Set(edits.map(({ subject }) => subject))],
    hasSecrets: secrets.declared.length + secrets.inferred.length > 0 || known.some(holdsSecret),
  };
}

const NOT_PLANNED = "unknown: only the role operate may plan this edit";

/** Compares the caller's file with the last one, from which the secrets have been taken out beforehand. */
export function restrictedReview(
  own: DesiredCluster,
  recorded: RecordedSettings,
  live: LiveCluster,
  draft: Draft,
  unplanned: string[],
): { differences: Difference[]; warnings: Problem[] } {
  const secrets = secretsOf(recorded.spec, recorded.recipe);
  // A label or a taint holds a declared value in the clear.
  const hidden = <T extends object>(settings: T): T =>
    JSON.parse(JSON.stringify(settings), (_key, value) => (typeof value === "string" ? scrub(value, secrets) : value));
  const nodes = live.nodes.map((node) => ({
    ...node,
    labels: hidden(node.labels),
    record: node.record && { ...node.record, taints: hidden(node.record.taints) },
  }));
  const edits = editsSince(lastApplied(live, recorded.spec), own, { ...live, nodes }, draft);
  const drafts = withEffects(edits, draft.plan).map((each) =>
    unplanned.includes(each.subject) ? { ...each, effect: NOT_PLANNED } : each,
  );
  return {
    differences: showDifferences(drafts, secretsOf(own.spec)),
    warnings: hooksNotRun(edits, own.spec.hooks, draft.plan),
  };
}
