import type { Document } from "../../cluster/kubeadm-settings.js";
import type { Setting } from "../../contracts/types.js";

// A setting is one thing on a host that follows the Clusterfile. Whatever its kind, it has a name, a digest of its
// value, and a statement of what a change disturbs. Plans, `status` and the steps all compare settings in one way.

/** The configuration files in which Slipway sets single entries, and leaves the rest to others. */
export type SharedFile = "kubelet" | "containerd";

/** Every setting of hostConfig is made of these. Each can be read back, and undone. */
export type Effect =
  | { type: "file"; path: string; content: string; mode: string; owner: string }
  | { type: "entry"; file: SharedFile; path: string[]; text: string }
  | { type: "sysctl"; path: string; value: string }
  | { type: "module"; name: string };

export const fileEffect = (path: string, content: string, mode = "0644", owner = ""): Effect => ({
  type: "file",
  path,
  content,
  mode,
  owner,
});

export interface HostSetting extends Setting {
  effects: Effect[];
}

/** A setting as a field of hostConfig defines it. */
export interface Definition extends Partial<Pick<Setting, "isFile" | "isSecret" | "restarts" | "drains">> {
  name: string;
  /** What the user gave. The digest and the shown text are made from it. */
  value: unknown;
  effects: Effect[];
}

/** What the effects must fit on a particular host. */
export interface HostLayout {
  containerdUnit: string;
  containerdConfig: Document;
}

export const USUAL_LAYOUT: HostLayout = { containerdUnit: "containerd", containerdConfig: {} };

/** A setting that is to be added, changed, removed, or put back after someone has altered it on the host. */
export interface SettingChange extends Pick<Setting, "name" | "restarts" | "drains"> {
  present: Setting | undefined;
  wanted: Setting | undefined;
}

export function compareSettings(wantedSettings: Setting[], presentSettings: Setting[]): SettingChange[] {
  const byName = (settings: Setting[]): Map<string, Setting> => new Map(settings.map((each) => [each.name, each]));
  const [wantedByName, presentByName] = [byName(wantedSettings), byName(presentSettings)];
  return [...new Set([...wantedByName.keys(), ...presentByName.keys()])].flatMap((name) => {
    const [wanted, present] = [wantedByName.get(name), presentByName.get(name)];
    if (present?.isLive && present.digest === wanted?.digest) return [];
    // A removal disturbs what the setting disturbed when it was made.
    const { restarts = [], drains = false } = wanted ?? present ?? {};
    return { name, present, wanted, restarts, drains: drains || Boolean(present?.drains) };
  });
}

/**
 * Which settings a step puts in place without a health gate: those that need no node, all of them, only the entries
 * that the host had already and that a repair or an upgrade has overwritten, only the files, for a node that is down
 * and may need them for its repair, only the files that a rollout's new flags will name, or none, for a host that leaves.
 */
export type SettingsScope = "before-join" | "all" | "kept" | "files" | "for-new-flags" | "none";

/** What a running node's turn brings about. Plans store it. */
export interface SettingsTurn {
  /** The changed Configs that the turn makes live, and the image's scripts that install them. */
  configs: string[];
  scripts: string[];
  restarts: string[];
  drains: boolean;
  /** Something restarts, or the kernel's settings change. */
  disturbs: boolean;
  /** A pod must start on the node afterwards, and reach the other nodes and DNS. */
  provesPods: boolean;
}

/** What was wrong with a node before its turn, and is therefore not held against the change. */
export interface TurnBaseline {
  faults: string[];
  /** The code of the network check's failure, or an empty text. */
  obstacle: string;
  /** A value for each control-plane component, which its restart changes. */
  marks: Record<string, string | undefined>;
}
