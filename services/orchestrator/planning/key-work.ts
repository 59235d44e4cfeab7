import { documentOf } from "../../../lib/cluster/kubeadm-settings.js";
import { allKeysOf, keysToShare, serialOf, usesKeyFile, writeKeyOf } from "../../../lib/cluster/master-keys.js";
import { isMaster } from "../../../lib/cluster/node-settings.js";
import type { Host, Problem, Recipe, Topology } from "../../../lib/contracts/types.js";
import { problem } from "../../../lib/errors.js";
import { INPUT } from "../../../lib/steps/inputs.js";
import { keyObstacles, keysOn, lacksEveryKey, type SeenKeys, unusedKeys } from "../cluster/key-problems.js";
import { addressesOf, liveSettingsOf, type Observed } from "../cluster/observed.js";
import { change, inOrder, type Membership, type Work } from "./draft.js";
import { ALONE, NO_CLUSTER, stagesFor } from "./stage.js";

interface KeyGoal {
  hosts: Membership;
  /** The plan finishes a change of keys that it finds unfinished. */
  converges: boolean;
  /** The plan gives every API server the recipe's flags. */
  hasRollout?: boolean;
  /** The plan adds a key, unless it has an earlier change to finish. */
  rotates?: boolean;
}

const through = (masters: { address: string }[]): Topology => ({ ...NO_CLUSTER, gateways: addressesOf(masters) });

/**
 * Brings the masters to one encryption key, the newest. Every API server learns it (`share`, `load`) before any writes
 * with it, and the other keys go only once no Secret is under them (`finish`). Turning encryption on is such a change,
 * from `identity`.
 */
export class KeyWork {
  /** Why a change of keys can neither begin nor finish now. */
  readonly obstacles: Problem[] = [];
  private readonly masters: Host[];
  /** The masters whose files the plan may write. */
  private readonly seen: SeenKeys[] = [];
  /** The newest key's serial once the keys have been shared. */
  private readonly serial: number = 0;
  private readonly addsKey: boolean = false;

  constructor(
    private readonly recipe: Recipe,
    { live, hosts: all }: Observed,
    private readonly goal: KeyGoal,
  ) {
    const { hosts, hasRollout, rotates } = goal;
    this.masters = [...hosts.staying, ...hosts.leaving].filter(isMaster);
    const isEncrypted = usesKeyFile(liveSettingsOf(live));
    const mastersChange = [...hosts.joining, ...hosts.leaving].some(isMaster);
    const usesKeys = hasRollout ? usesKeyFile(documentOf(recipe, "ClusterConfiguration")) : isEncrypted;
    if (!usesKeys || !(goal.converges || mastersChange)) return;

    const seen = keysOn(this.masters.flatMap(({ address }) => all.get(address) ?? []));
    this.obstacles = [...keyObstacles(seen, { isEncrypted }), ...(hasRollout ? [] : unusedKeys(seen))];
    if (this.obstacles.length > 0 || seen.length === 0) return;
    // A master that joins copies the keys, and one that is removed needs none.
    const covered = new Set(addressesOf([...seen, ...hosts.joining, ...hosts.leaving, ...hosts.dead]));
    const unseen = live?.nodes.filter(({ controlPlane, address }) => controlPlane && !covered.has(address)) ?? [];
    this.obstacles = unseen.map(({ address: host }) =>
      problem({
        code: "MASTER_NEEDS_KEY",
        host,
        message: "Slipway cannot give this master an encryption key, without which it could not read any Secret",
        next: `bring it back, or remove it with \`slipway scale-down --masters ${host}\`; then run the same command again`,
      }),
    );
    const keys = allKeysOf(seen);
    this.seen = seen;
    this.addsKey = lacksEveryKey(seen) || (Boolean(rotates) && keys.length === 1);
    this.serial = serialOf(keys[0]) + Number(this.addsKey);
  }

  /** Only writes files, so it can come before the repairs that need them. */
  share(): Work {
    const { learners, addsKey, serial } = this;
    if (learners.length === 0) return inOrder();
    const rules = { ...ALONE, inputs: INPUT.keySerial.write(serial) };
    const detail = addsKey ? `key ${serial}, which is new` : "the other masters' keys";
    return {
      stages: stagesFor(this.recipe, through(this.seen)).once("share-keys", rules),
      changes: learners.map((master) => change("add-encryption-key", master, detail)),
    };
  }

  /** An API server that cannot work as it is restarts first, so that it serves while the others do. */
  load(): Work {
    const learners = new Set(this.learners);
    const urgency = ({ names, awaitsRestart }: SeenKeys): number =>
      2 * Number(awaitsRestart) + Number(serialOf(allKeysOf(this.seen)[0]) > Math.max(0, ...names.map(serialOf)));
    const due = this.seen
      .filter((master) => master.awaitsRestart || (learners.has(master) && !master.isUnused))
      .sort((a, b) => urgency(b) - urgency(a));
    const masters = due.flatMap(({ address }) => this.masters.filter((host) => host.address === address));
    return this.restart(masters, "to read its encryption keys");
  }

  /** Comes once the masters have joined and left, and the rollout has ended. */
  finish(): Work {
    const { seen, serial, addsKey, goal } = this;
    if (!this.isUnfinished || this.obstacles.length > 0) return inOrder();
    const masters = [...goal.hosts.staying, ...goal.hosts.joining].filter(isMaster);
    const hasSwitched = ({ address }: Host): boolean =>
      seen.some((master) => master.address === address && serialOf(writeKeyOf(master)) === serial);
    const toSwitch = masters.filter((master) => !hasSwitched(master));
    const older = allKeysOf(seen).slice(addsKey ? 0 : 1);
    const olderKeys = older.filter((name) => serialOf(name) > 0);
    const { once } = stagesFor(this.recipe, through(masters));
    return inOrder(
      { stages: toSwitch.length > 0 ? once("switch-key", ALONE) : [], changes: [] },
      this.restart(toSwitch, `to encrypt with key ${serial}`),
      {
        stages: [...once("rewrite-secrets", ALONE), ...once("drop-old-keys", ALONE)],
        changes: [
          change("rewrite-secrets", undefined, `each is stored again under key ${serial}, and keeps its content`),
          ...olderKeys.map((name) => change("drop-encryption-key", undefined, `${name}; earlier backups keep theirs`)),
        ],
      },
    );
  }

  /** What the plan leaves undone, and why. */
  get warnings(): Problem[] {
    return this.seen.length === 0 || this.isUnfinished ? this.obstacles : [];
  }

  private get isUnfinished(): boolean {
    return this.goal.converges && (this.addsKey || allKeysOf(this.seen).length > 1);
  }

  private get learners(): SeenKeys[] {
    return this.seen.filter((master) => this.addsKey || keysToShare(master, this.seen));
  }

  private restart(masters: Host[], reason: string): Work {
    const { each } = stagesFor(this.recipe, NO_CLUSTER);
    return {
      stages: masters.flatMap((master) => each("load-keys", [master], ALONE)),
      changes: masters.map((master) => change("restart-api-server", master, reason)),
    };
  }
}
