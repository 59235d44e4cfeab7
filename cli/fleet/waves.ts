import type { Problem } from "../../lib/contracts/types.js";
import { isClusterName } from "../../lib/names.js";
import { type CliCommand, duration, listOf, type OptionGroup, wholeNumber } from "../arguments/command.js";
import { isEmptyPlan } from "../output/plan.js";
import type { PlannedMember } from "./approval.js";
import type { MemberFlags } from "./members.js";

export interface WaveFlags extends MemberFlags {
  canary?: string[];
  waveSize?: number;
  /** In seconds. */
  soak?: number;
}

export interface Wave<Each> {
  title: string;
  members: Each[];
  /** The wave is checked a second time after --soak, before the next one starts. */
  soaks: boolean;
}

const clusterNames = listOf(isClusterName, "names of clusters");

export const skipOption: OptionGroup = (command) =>
  command.option("--skip <clusters>", "of many clusters, leave these out", clusterNames);

export const waveOptions: OptionGroup = (command) =>
  command
    .with(skipOption)
    .option("--canary <clusters>", "of many clusters, change these first (default: the first by name)", clusterNames)
    .option(
      "--wave-size <number>",
      "how many clusters change together after the canary (default: 1)",
      wholeNumber(1, 100),
    )
    .option(
      "--soak <time>",
      "wait this long after each wave, and check it again before the next",
      duration(1, 7 * 86_400, "It must be a time from 1s to 7d, such as 15m."),
    );

/** Ends a command for one cluster that was given a flag for many, which it would otherwise ignore. */
export function refuseWaveFlags(command: CliCommand, { skip, canary, waveSize, soak }: WaveFlags): void {
  if ([skip, canary, waveSize, soak].some((value) => value !== undefined))
    command.error("--skip, --canary, --wave-size and --soak are for many clusters: give a folder with -f");
}

/**
 * Clusters with nothing to do come first. An earlier run may have changed them and then stopped at their checks, and
 * running it again must not get past that.
 */
export function planWaves<Each extends PlannedMember>(
  members: Each[],
  { canary = [], waveSize = 1 }: WaveFlags,
): Wave<Each>[] {
  const changes = ({ plan }: Each): boolean => !isEmptyPlan(plan);
  const canaries =
    canary.length > 0 ? members.filter(({ name }) => canary.includes(name)) : members.filter(changes).slice(0, 1);
  const others = members.filter((member) => !canaries.includes(member));
  const due = others.filter(changes);
  const later = Array.from({ length: Math.ceil(due.length / waveSize) }, (_, index) => ({
    title: `wave ${index + 1}`,
    members: due.slice(index * waveSize, (index + 1) * waveSize),
  }));
  const changing = [{ title: "canary", members: canaries }, ...later];
  return [
    { title: "up to date", members: others.filter((member) => !changes(member)), soaks: false },
    ...changing.map((wave, index) => ({ ...wave, soaks: index < changing.length - 1 })),
  ].filter((wave) => wave.members.length > 0);
}

/** An error of `status` stops the waves, and so does a check that could not be made. A warning does not. */
export const failsChecks = ({ severity, code }: Problem): boolean => severity !== "warning" || code === "CHECK_FAILED";
