import { type WaivableCheck, waivableNames } from "../hosts/preflight.js";
import { INPUTS } from "./inputs.js";
import type { Step } from "./step.js";

export function waivedIn({ command }: Step): WaivableCheck[] {
  const names = (command.inputs[INPUTS.waivedChecks] ?? "").split(",");
  return waivableNames.filter((name) => names.includes(name));
}
