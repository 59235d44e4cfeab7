import type { Hook } from "../../contracts/types.js";
import { findIgnoringCase, nearMiss, show, suggest } from "../../messages.js";
import { readBarList } from "../config.js";
import type { Field } from "../field.js";

const currentPhases = [
  ...["pre-install", "post-install", "pre-scaleup", "post-scaleup", "pre-uninstall", "post-uninstall"],
  ...["upgrade", "rollback"],
  ...["pre-init-host", "post-init-host", "pre-clean-host", "post-clean-host", "upgrade-host"],
];

/** The phases of sealer 0.8 all ran on hosts, and most of them have no equivalent in later releases. */
const olderPhases = new Map([
  ["Originally", "pre-rootfs-host"],
  ["PreInit", "pre-kubeadm-init-host"],
  ["PreJoin", "pre-kubeadm-join-host"],
  ["PreGuest", "post-init-host"],
  ["PostInstall", "post-install-host"],
  ["PostJoin", "post-scaleup-host"],
  ["PreClean", "pre-clean-host"],
  ["PostClean", "post-clean-host"],
]);

export interface HookPhase {
  phase: string;
  isOlder: boolean;
}

/** Returns the `action` that a Plugin document needs for this hook's phase. */
export function actionOf({ phase, inFileOrder }: Hook): string {
  const older = [...olderPhases].find(([, each]) => each === phase)?.[0];
  return older && (inFileOrder || !currentPhases.includes(phase)) ? older : phase;
}

export const isHostPhase = (phase: string): boolean => phase.endsWith("-host");

function readPhase(word: string, field: Field): HookPhase[] {
  const current = findIgnoringCase(word, currentPhases);
  if (current) return [{ phase: current, isOlder: false }];
  const olderNames = [...olderPhases.keys()];
  const older = olderPhases.get(findIgnoringCase(word, olderNames) ?? "");
  if (older) return [{ phase: older, isOlder: true }];
  if (word.toLowerCase() === "preinstall") {
    const next = "write PreInit to run it on the hosts, or pre-install to run it on one master";
    field.warn("NO_EFFECT", "has the phase PreInstall, which never runs, as it never did in sealer", next);
  } else {
    const all = [...currentPhases, ...olderNames];
    field.error(
      "UNKNOWN_PHASE",
      `has the unknown phase ${show(word)}`,
      suggest(word, nearMiss(word, all) ? all : currentPhases),
    );
  }
  return [];
}

export function readPhases(field: Field): HookPhase[] {
  // A full-width bar is what a Chinese keyboard types.
  const words = readBarList(field).flatMap((word) => word.split("\uff5c").map((part) => part.trim()));
  if (words.length === 0) field.missing(`say when it runs: ${currentPhases.join(", ")}`);
  return [...new Map(words.flatMap((word) => readPhase(word, field)).map((each) => [each.phase, each])).values()];
}
