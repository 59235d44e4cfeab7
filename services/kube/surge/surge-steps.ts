import { isSpare } from "../../../lib/cluster/node-settings.js";
import type { Policy } from "../../../lib/cluster/rollout-policy.js";
import type { MachineSurvey, SurgeSettings } from "../../../lib/contracts/types.js";
import { failed } from "../../../lib/errors.js";
import { INPUT } from "../../../lib/steps/inputs.js";
import type { Step, StepHandler } from "../../../lib/steps/step.js";
import { waitFor } from "../../../lib/waiting.js";
import { withAnyApi } from "../access/cluster-api.js";
import type { KubernetesApi } from "../access/kubernetes-api.js";
import { listNodes } from "../cluster/nodes.js";
import { isTerminating } from "../cluster/pods.js";
import { type DrainState, NodeDrain } from "../drain/node-drain.js";
import { requireRoomWithout } from "./capacity.js";
import { failureOf, nameForExtra, servesAs } from "./machine-apis.js";
import { MachinePool } from "./machine-pool.js";

/** Wraps work on the cluster's machine API as a step handler. `pool` is undefined where there is no such API. */
export function usingMachines(
  work: (step: Step, policy: Policy, pool: MachinePool | undefined, api: KubernetesApi) => Promise<void>,
): StepHandler {
  return async (step) => {
    const policy = await INPUT.policy.read(step);
    const access = { ...step.command, kubeconfig: policy.surge.kubeconfig };
    await withAnyApi(step.context, access, async (api) =>
      work(step, policy, await MachinePool.find(api, policy.surge), api),
    );
  };
}

export async function survey(api: KubernetesApi, settings: SurgeSettings): Promise<MachineSurvey> {
  const pool = await MachinePool.find(api, settings);
  if (!pool) return { provider: "", sources: [], extras: [] };
  const inventory = await pool.look();
  const extras = await Promise.all(inventory.extras.map((extra) => pool.describe(extra, inventory)));
  const orphans = inventory.machines.filter(
    ({ metadata }) => !extras.some(({ name }) => name === metadata.labels?.[pool.kind.nameLabel]),
  );
  const detail = "a Machine that is being deleted";
  return {
    provider: pool.kind.provider,
    sources: inventory.sources.map(({ metadata }) => metadata.name),
    extras: [...extras, ...orphans.map(({ metadata: { name } }) => ({ name, source: "", ready: false, detail }))],
  };
}

/** Creates the extra groups that are missing, and returns those that are not ready. */
async function reserve(step: Step, pool: MachinePool): Promise<{ waiting: string[]; broken: string[] }> {
  const reservation = INPUT.reservation.read(step);
  const inventory = await pool.look();
  const [waiting, broken]: [string[], string[]] = [[], []];
  for (const source of inventory.sources) {
    const extra = inventory.extras.find((each) => servesAs(each, source, reservation));
    if (!extra) {
      const name = nameForExtra(source, inventory.all);
      await step.confirm();
      await pool.createExtra(source, name, reservation);
      step.note(`created ${name}`);
      waiting.push(`${name}: it has no Machine`);
      continue;
    }
    for (const machine of pool.machinesOf(extra, inventory)) {
      const failure = failureOf(machine);
      if (failure) broken.push(`${extra.metadata.name}: its Machine ${machine.metadata.name} failed: ${failure}`);
    }
    const { name, ready, detail } = await pool.describe(extra, inventory);
    if (!ready) waiting.push(`${name}: ${detail}`);
  }
  return { waiting, broken };
}

export async function reserveMachines(step: Step, { surge }: Policy, pool: MachinePool | undefined): Promise<void> {
  if (!pool) return step.note("the cluster serves no machine API, so nothing is reserved");
  let found: { waiting: string[]; broken: string[] } = { waiting: [], broken: [] };
  const hasEnded = async (): Promise<boolean> => {
    found = await reserve(step, pool);
    return found.waiting.length === 0 || found.broken.length > 0;
  };
  await waitFor(hasEnded, { timeoutMs: Math.min(surge.timeoutSeconds * 1000, step.remainingMs), signal: step.signal });
  const { waiting, broken } = found;
  if (waiting.length === 0 && broken.length === 0) return;
  const output = (broken.length > 0 ? broken : waiting).join("\n");
  if (surge.onTimeout === "continue") return step.note(`going on without the extra capacity:\n${output}`);
  const next =
    "fix the cause and run the same command again, or run `slipway surge down`; an upgrade goes on without it under `--on-surge-timeout continue`";
  if (broken.length > 0)
    throw failed({ code: "SURGE_MACHINE_FAILED", message: "an extra machine has failed", output, next });
  throw failed({ code: "SURGE_TIMED_OUT", message: "the extra capacity was not ready in time", output, next });
}

export async function checkCapacity(
  _step: Step,
  _policy: Policy,
  pool: MachinePool | undefined,
  api: KubernetesApi,
): Promise<void> {
  const spares = (await listNodes(api)).filter(({ record }) => record && isSpare(record)).map(({ name }) => name);
  const machines = pool ? (await pool.look()).machines.filter((machine) => !isTerminating(machine)) : [];
  await requireRoomWithout(pool?.workload ?? api, [
    ...spares,
    ...machines.flatMap(({ status }) => status?.nodeRef?.name ?? []),
  ]);
}

/** The machine controller cordons and evicts. This step adds the force strategies and waits for the Machines to go. */
export async function releaseMachines(step: Step, policy: Policy, pool: MachinePool | undefined): Promise<void> {
  if (!pool) return;
  const drains = new Map<string | undefined, NodeDrain>();
  let [left, unfinished]: [string[], { drain: NodeDrain; state: DrainState }[]] = [[], []];
  const hasEnded = async (): Promise<boolean> => {
    const { extras, machines } = await pool.look();
    for (const extra of extras.filter((each) => !isTerminating(each)))
      await step.confirm().then(() => pool.deleteExtra(extra));
    left = [...extras, ...machines].map(({ metadata }) => metadata.name);
    unfinished = [];
    // True while the machine controller has yet to cordon some node.
    let isWaiting = false;
    for (const machine of machines) {
      const node = await pool.nodeOf(machine);
      isWaiting ||= node !== undefined && !node.spec?.unschedulable;
      if (!node?.spec?.unschedulable) continue;
      const drain =
        drains.get(node.metadata?.uid) ??
        new NodeDrain(step, pool.workload, node, { settings: policy.drain, evicts: false });
      drains.set(node.metadata?.uid, drain);
      const state = await drain.pass();
      if (state !== "empty") unfinished.push({ drain, state });
    }
    return (
      left.length === 0 || (!isWaiting && unfinished.length > 0 && unfinished.every(({ state }) => state === "stuck"))
    );
  };
  await waitFor(hasEnded, { timeoutMs: step.remainingMs, signal: step.signal });
  if (left.length === 0) return;
  if (unfinished.length > 0) throw failed(...(await Promise.all(unfinished.map(({ drain }) => drain.problem()))));
  throw failed({
    code: "SURGE_RELEASE_TIMED_OUT",
    message: "extra machines were still there at the step's deadline",
    output: left.join("\n"),
    next: "read the machine controller's log, then run `slipway surge down`",
  });
}
