import { documentOf } from "../../../../lib/cluster/kubeadm-settings.js";
import { isMaster, isSpare } from "../../../../lib/cluster/node-settings.js";
import { batchSize } from "../../../../lib/cluster/rollout-policy.js";
import { renderedName } from "../../../../lib/clusterfile/host-files.js";
import type { Phase } from "../../../../lib/contracts/phases.js";
import type { Change, Host, Recipe, Stage, Topology } from "../../../../lib/contracts/types.js";
import { required } from "../../../../lib/errors.js";
import { componentsReading } from "../../../../lib/hosts/settings/readers.js";
import type { SettingChange, SettingsTurn } from "../../../../lib/hosts/settings/setting.js";
import { INPUT } from "../../../../lib/steps/inputs.js";
import { type DesiredCluster, policyFor } from "../../cluster/desired-cluster.js";
import { fileDigestsOf } from "../../cluster/file-digests.js";
import { addressesOf, factsAt, liveSettingsOf, type Observed } from "../../cluster/observed.js";
import { batchesOfNodes, change, inOrder, type Work } from "../draft.js";
import { ALONE, around, drainRules, stagesFor, TO_THE_END, VITAL } from "../stage.js";
import { describeEffect, describeHostConfig, namesOf } from "./describe-settings.js";
import { type ConfigChange, configChanges, hostConfigChanges } from "./kinds.js";

/** The share of the workers that take a change at once, if it drains none and the user has set no limit. */
const USUAL_BATCH = "10%";
const PEERS = 3;

/** What a plan has to do for the settings of one running node. */
interface NodeWork {
  host: Host;
  hostConfig: SettingChange[];
  /** The paths among those settings that nothing reads until the rollout's new flags name them. */
  forNewFlags: string[];
  configs: ConfigChange[];
  /** The Configs and templates have to be written, and no rollout does that. */
  writesFiles: boolean;
  /** Undefined if nothing that runs is affected. */
  turn: (SettingsTurn & { phases: Phase[] }) | undefined;
}

export interface SettingsTerms {
  /** The members that stay, and that the plan is to bring up to date. */
  hosts: Host[];
  /** The addresses of the hosts whose Configs and templates differ from the recipe's, by their Nodes' records. */
  outdated: ReadonlySet<string>;
  /** The addresses of the hosts to which a rollout gives a new image's files. */
  staged: ReadonlySet<string>;
  /** These workers are repaired late in the plan, and can pass a health gate only after that. */
  broken: Host[];
  hasRollout: boolean;
}

/** Plans how the Configs and hostConfig of running nodes come to match the Clusterfile. */
export class SettingsWork {
  private readonly nodes: NodeWork[];
  /**
   * New flags may name a new file, so files go first where they can. A new image's files go with its programs, and a
   * file is removed only once no flag names it.
   */
  private readonly followsRollout: boolean;

  constructor(
    private readonly desired: DesiredCluster,
    private readonly recipe: Recipe,
    private readonly observed: Observed,
    private readonly terms: SettingsTerms,
  ) {
    const hosts = terms.hosts.filter((host) => !isSpare(host) && factsAt(observed, host.address));
    const state = observed.live?.state;
    const movesImage = state?.imageDigest !== recipe.imageDigest || state.upgrade !== undefined;
    const early = hosts.map((host) => this.workFor(host, false));
    const removes = ({ host, hostConfig, configs }: NodeWork): boolean =>
      isMaster(host) && [...hostConfig, ...configs].some(({ wanted }) => !wanted);
    this.followsRollout = terms.hasRollout && (movesImage || early.some(removes));
    this.nodes = this.followsRollout ? hosts.map((host) => this.workFor(host, true)) : early;
  }

  /** A master that is down gets its Configs before its repair, which may depend on a corrected one. */
  beforeRepairs(topology: Topology): Work {
    const { each } = stagesFor(this.recipe, topology);
    const noting = groupBy(this.nodes, ({ configs }) => toNote(configs)).flatMap(([paths, nodes]) =>
      each("note-configs", paths.length > 0 ? hostsOf(nodes) : [], { inputs: INPUT.configs.write(paths) }),
    );
    const isDown = ({ host, writesFiles, configs }: NodeWork): boolean => {
      const { brokenParts = [] } = factsAt(this.observed, host.address) ?? {};
      return (
        isMaster(host) &&
        writesFiles &&
        configs.some(needsTurn) &&
        brokenParts.length > 0 &&
        !brokenParts.includes("rootfs")
      );
    };
    return { stages: [...noting, ...each("rootfs-files", hostsOf(this.nodes.filter(isDown)))], changes: [] };
  }

  /** This also comes before any host joins, so that cluster hooks read the new files. */
  beforeRollout(topology: Topology): Work {
    const { each } = stagesFor(this.recipe, topology);
    const stages = groupBy(this.nodes, ({ forNewFlags }) => forNewFlags).flatMap(([paths, nodes]) => {
      const inputs = { ...INPUT.settingsScope.write("for-new-flags"), ...INPUT.configs.write(paths) };
      return each("host-settings", paths.length > 0 ? hostsOf(nodes) : [], { ...ALONE, inputs });
    });
    return inOrder({ stages, changes: [] }, this.followsRollout ? inOrder() : this.update(topology));
  }

  afterRollout(topology: Topology): Work {
    return this.followsRollout ? this.update(topology) : inOrder();
  }

  afterRepairs(topology: Topology): Work {
    const nodes = this.nodes.filter(({ host }) => this.terms.broken.includes(host));
    return this.turns(
      nodes.map((node) => ({ ...node, writesFiles: false })),
      topology,
    );
  }

  private workFor(host: Host, followsRollout: boolean): NodeWork {
    const { recipe, observed, desired, terms } = this;
    const facts = factsAt(observed, host.address);
    const isStaged = terms.staged.has(host.address);
    const isOutdated = isStaged || terms.outdated.has(host.address);
    const looksAtFiles = facts?.settings && (isOutdated || facts.settings.changedConfigs.length > 0);
    const { spec } = required(observed.hosts.get(host.address), host.address);
    const wanted = looksAtFiles ? (fileDigestsOf(recipe, [spec])[0]?.[1].files ?? {}) : {};
    const ownPaths = desired.spec.configs.map(({ path }) => renderedName(path));
    // A new image's own templates belong to the rollout, which restarts what the image has changed.
    const configs = configChanges(recipe, observed, host, facts, { wanted, isOutdated, followsRollout }).filter(
      ({ name, activation }) => !isStaged || activation || ownPaths.includes(name),
    );
    const changes = hostConfigChanges(recipe, host, facts);
    const forNewFlags = changes.filter((each) => this.awaitsNewFlag(host, each)).map(({ name }) => name);
    const hostConfig = changes.map((each) => (forNewFlags.includes(each.name) ? { ...each, restarts: [] } : each));
    const writesFiles = !isStaged && (isOutdated || configs.some(({ isDue }) => isDue));
    const active = configs.filter(needsTurn);
    const all = [...hostConfig, ...active];
    if (all.length === 0 && !facts?.settings?.isUnconfirmed)
      return { host, hostConfig, forNewFlags, configs, writesFiles, turn: undefined };
    const distinct = <T>(lists: (T[] | undefined)[]): T[] => [...new Set(lists.flatMap((items) => items ?? []))];
    const restarts = distinct(all.map((each) => each.restarts));
    const disturbs =
      active.length + restarts.length > 0 || all.some(({ name }) => /^(sysctls|kernelModules)\./.test(name));
    const turn = {
      configs: active.map(({ name }) => name),
      scripts: distinct(active.map(({ activation }) => activation?.scripts)),
      phases: distinct(active.map(({ activation }) => activation?.phases)),
      restarts,
      // The pods of a cluster of one node have nowhere to go.
      drains: all.some(({ drains }) => drains) && (observed.live?.nodes.length ?? 0) > 1,
      disturbs,
      provesPods: disturbs && !desired.waivedChecks.includes("pod-network"),
    };
    return { host, hostConfig, forNewFlags, configs, writesFiles, turn };
  }

  /** A component does not start without a file that its flag names, so such a file never follows the rollout. */
  private awaitsNewFlag(host: Host, { name, present, restarts }: SettingChange): boolean {
    if (!this.terms.hasRollout || !isMaster(host) || present) return false;
    const readers = componentsReading(documentOf(this.recipe, "ClusterConfiguration"), name);
    const isReadAlready = componentsReading(liveSettingsOf(this.observed.live), name).length > 0;
    return readers.length > 0 && !isReadAlready && restarts.every((each) => readers.includes(each));
  }

  private update(topology: Topology): Work {
    const { each } = stagesFor(this.recipe, topology);
    const takesTurn = ({ host, turn }: NodeWork): boolean => turn !== undefined && !this.terms.broken.includes(host);
    // A broken worker gets its files at once, since the repair may depend on a corrected Config.
    const plain = hostsOf(this.nodes.filter((node) => node.writesFiles && !takesTurn(node)));
    const changes = this.nodes.filter(({ writesFiles }) => writesFiles).map(describeFiles);
    const stages = [...each("rootfs-files", plain), ...each("node-settings", plain)];
    return inOrder({ stages, changes }, this.turns(this.nodes.filter(takesTurn), topology));
  }

  /** Each distinct change goes to one host first, a worker if it concerns any. Masters go last, one at a time. */
  private turns(candidates: NodeWork[], topology: Topology): Work {
    const nodes = candidates.filter(({ turn }) => turn);
    const workers = this.terms.hosts.filter((host) => !isMaster(host)).length;
    const policy = policyFor(this.desired);
    const hasLimit = Boolean(this.desired.policy?.maxUnavailable || this.desired.spec.policy?.maxUnavailable);
    const signature = ({ turn, writesFiles, hostConfig }: NodeWork): unknown => [
      turn,
      writesFiles,
      hostConfig.map(({ name, wanted }) => [name, wanted?.digest]),
    ];
    const batches = groupBy(nodes, signature).flatMap(([, group]) => {
      const [node] = group as [NodeWork];
      const size = batchSize(
        hasLimit || node.turn?.drains ? policy : { ...policy, maxUnavailable: USUAL_BATCH },
        workers,
      );
      const hosts = hostsOf(group);
      const first = hosts.filter((host) => !isMaster(host)).slice(0, 1);
      const rest = batchesOfNodes(
        hosts.filter((host) => !first.includes(host)),
        size,
      );
      return [...first.map((host) => [host]), ...rest].map((batch) => ({ node, batch }));
    });
    batches.sort((a, b) => Number(a.batch.some(isMaster)) - Number(b.batch.some(isMaster)));
    return inOrder(
      { stages: batches.flatMap(({ node, batch }) => this.turn(node, batch, topology)), changes: [] },
      ...nodes.map(describeTurn),
    );
  }

  private turn(node: NodeWork, batch: Host[], topology: Topology): Stage[] {
    const { each, once } = stagesFor(this.recipe, around(topology, batch));
    const { phases, ...turn } = required(node.turn, "the node's turn");
    const nodes = this.observed.live?.nodes ?? [];
    const inBatch = addressesOf(batch);
    const peers = nodes.filter(({ address, ready, record }) => ready && record && !inBatch.includes(address));
    const inputs = {
      ...INPUT.settingsTurn.write(turn),
      // A node that is down already must not hold up the others' settings.
      ...INPUT.bystanders.write(addressesOf(nodes.filter(({ ready }) => !ready))),
      ...INPUT.peers.write(peers.slice(0, PEERS).map(({ name }) => name)),
    };
    return [
      phases.includes("registry") ? once("registry-authority") : [],
      each("begin-settings-turn", batch, { ...ALONE, inputs }),
      turn.drains ? each("drain", batch, { ...VITAL, ...drainRules(policyFor(this.desired).drain) }) : [],
      each("rootfs-files", node.writesFiles ? batch : [], TO_THE_END),
      phases.flatMap((phase) => each(phase, phase === "registry" ? batch.filter(isMaster) : batch, TO_THE_END)),
      each("switch-settings", batch, { ...TO_THE_END, inputs }),
      each("node-settings", batch, { ...TO_THE_END, barrier: true }),
    ].flat();
  }
}

const hostsOf = (nodes: NodeWork[]): Host[] => nodes.map(({ host }) => host);

const needsTurn = ({ activation }: ConfigChange): boolean =>
  activation !== undefined && (activation.restarts.length + activation.phases.length > 0 || activation.isCopied);

/** The files whose change must be remembered until their readers have restarted. */
const toNote = (configs: ConfigChange[]): string[] =>
  configs.filter((config) => config.isDue && (needsTurn(config) || !config.activation)).map(({ name }) => name);

function groupBy<T, Key>(items: T[], keyOf: (item: T) => Key): [Key, T[]][] {
  const groups = new Map<string, [Key, T[]]>();
  for (const item of items) {
    const key = keyOf(item);
    const group = groups.get(JSON.stringify(key)) ?? [key, []];
    groups.set(JSON.stringify(key), group);
    group[1].push(item);
  }
  return [...groups.values()];
}

function describeFiles({ host, configs }: NodeWork): Change {
  const due = configs.filter(({ isDue }) => isDue);
  if (due.length === 0) return change("update-files", host, "Configs and templates; no script or hook runs again");
  const pending = due.filter(({ activation }) => !activation);
  const note = pending.length > 0 ? `; pending, since Slipway cannot know what reads ${namesOf(pending)}` : "";
  return change("update-files", host, namesOf(due) + note);
}

function describeTurn({ host, hostConfig, configs, turn }: NodeWork): Work {
  const active = configs.filter(needsTurn);
  const drains = Boolean(turn?.drains);
  const phases = active.flatMap(({ activation }) => activation?.phases ?? []);
  const effect = describeEffect({
    restarts: [...new Set([...active.flatMap(({ restarts }) => restarts), ...phases])],
    drains,
  });
  const isLeftOver = hostConfig.length + active.length === 0;
  const changes = [
    ...(active.length > 0 ? [change("activate-configs", host, `${namesOf(active)}; ${effect}`)] : []),
    ...(isLeftOver ? [change("host-config", host, "an interrupted change is made again, behind the health gate")] : []),
  ];
  return inOrder({ stages: [], changes }, describeHostConfig(host, hostConfig, { mayDrain: drains }));
}
