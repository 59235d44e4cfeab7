import { hooksFor } from "../../../lib/cluster/hooks-for.js";
import { hasTrait } from "../../../lib/contracts/phases.js";
import type { Hook } from "../../../lib/contracts/types.js";
import { required } from "../../../lib/errors.js";
import { renderCode, renderScript } from "../../../lib/hosts/render-script.js";
import { hookEnv, type Step } from "../../../lib/steps/step.js";
import { markerId, markersFolder } from "../ssh/run-script.js";

/** Maps each marker's id to whether its script succeeded. */
type Markers = ReadonlyMap<string, boolean>;

async function readMarkers(step: Step, lasting: boolean): Promise<Markers> {
  const folder = markersFolder({ lasting, operation: step.command.operation });
  const text = renderScript("services/host-agent/scripts/list-markers.sh", { folder });
  const lines = (await step.read({ title: "reading which hooks have run", text })).split("\n").filter(Boolean);
  return new Map(lines.map((line) => line.split(" ")).map(([id = "", status]) => [id, status === "0"]));
}

/**
 * Returns the name of each hook's marker. A hook is identified by its phase, name and script. The number in the name
 * only tells identical hooks apart, but an earlier release stored the hook's position there. A hook therefore reuses a
 * marker that it has under any number, and prefers a successful one. No number exceeds the count of markers, since
 * every hook before that position left a marker too.
 */
function markerNames(hooks: Pick<Hook, "phase" | "name" | "script">[], markers: Markers): string[] {
  const rank = (name: string): number => [true, false, undefined].indexOf(markers.get(markerId(name)));
  const taken = new Set<string>();
  for (const { phase, name, script } of hooks) {
    const candidates = Array.from({ length: markers.size + hooks.length }, (_, n) => `${phase} ${n} ${name} ${script}`);
    const free = candidates.filter((candidate) => !taken.has(candidate));
    taken.add(free.reduce((best, candidate) => (rank(candidate) < rank(best) ? candidate : best)));
  }
  return [...taken];
}

export async function runHooks(step: Step): Promise<void> {
  const { phase } = step.command;
  const env = { ...(await hookEnv(step)), ...(phase === "pre-rootfs-host" && { rootfs: "/" }) };
  const hooks = hooksFor(step.recipe, phase, step.host);
  // Scale-up and upgrade hooks run again in every operation. The others run once while the host is in the cluster.
  const lasting = !hasTrait(phase, "repeatsPerOperation");
  const names = markerNames(hooks, await readMarkers(step, lasting));
  for (const [index, hook] of hooks.entries()) {
    // An install that stopped early may have left no rootfs to clean up from.
    const guard = /clean|uninstall/.test(phase) ? '[ -d "$rootfs" ] || exit 0\n' : "";
    const text = renderCode(`${guard}run_user_script "$hook"`, { ...env, hook: hook.script });
    await step.change(
      { title: `the hook ${hook.name}`, text, next: "fix the hook or the host, then run the same command again" },
      { name: required(names[index], "the hook's marker"), lasting, atMostOnce: true },
    );
  }
}
