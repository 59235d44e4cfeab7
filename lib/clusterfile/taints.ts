import type { Taint } from "../contracts/generated/slipway/v1/clusterfile.js";
import { findIgnoringCase, show } from "../messages.js";
import { isLabelKey, isLabelValue } from "../names.js";
import type { Field } from "./field.js";

const effects = ["NoSchedule", "PreferNoSchedule", "NoExecute"];

export function formatTaint({ key, value, effect, remove }: Taint): string {
  return `${key}${value && !remove ? `=${value}` : ""}${effect ? `:${effect}` : ""}${remove ? "-" : ""}`;
}

export const TAINT_ADVICE = `write key=value:Effect or key:Effect, or key- or key:Effect- to remove; the effects are ${effects.join(", ")}`;

export function parseTaint(text: string): Taint | undefined {
  const remove = text.endsWith("-");
  const [, key = "", value, written] =
    /^([^=:]*)(?:=([^:]*))?(?::(.*))?$/.exec(remove ? text.slice(0, -1) : text) ?? [];
  if (!isLabelKey(key) || !isLabelValue(value ?? "")) return undefined;
  if (written === undefined) return remove && value === undefined ? { key, value: "", effect: "", remove } : undefined;
  const effect = findIgnoringCase(written, effects);
  return effect ? { key, value: remove ? "" : (value ?? ""), effect, remove } : undefined;
}

export function readTaints(field: Field): Taint[] {
  const byKey = new Map<string, Taint[]>();
  const taints: Taint[] = [];
  for (const item of field.list()) {
    const text = item.requiredText(TAINT_ADVICE, TAINT_ADVICE);
    const taint = parseTaint(text);
    if (!taint) {
      if (text) item.error("INVALID_TAINT", `${show(text)} is not a taint`, TAINT_ADVICE);
      continue;
    }
    const earlier = byKey.get(taint.key) ?? [];
    if (earlier.some((other) => formatTaint(other) === formatTaint(taint))) continue;
    const rival = earlier.find((other) => contradict(taint, other));
    if (rival) {
      item.error("INVALID_TAINT", `${show(text)} contradicts ${show(formatTaint(rival))}`, "keep one of them");
      continue;
    }
    byKey.set(taint.key, [...earlier, taint]);
    taints.push(taint);
  }
  return taints;
}

/** Whether two different taints of one key conflict. No host could match both, so every run would plan a change. */
function contradict(one: Taint, other: Taint): boolean {
  if (one.remove && other.remove) return false;
  return one.effect === other.effect || one.effect === "" || other.effect === "";
}

/** Of two taints that repeat or contradict each other, the later one stays. */
export function withoutOverruled(taints: Taint[]): Taint[] {
  const byKey = new Map<string, Taint[]>();
  for (const taint of taints) {
    const stays = (other: Taint): boolean => formatTaint(other) !== formatTaint(taint) && !contradict(taint, other);
    byKey.set(taint.key, [...(byKey.get(taint.key) ?? []).filter(stays), taint]);
  }
  return [...byKey.values()].flat();
}
