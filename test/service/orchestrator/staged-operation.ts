import { expect, vi } from "vitest";
import { AUDIT_STREAM } from "../../../lib/bus/bus.js";
import { readStream } from "../../../lib/bus/read-stream.js";
import { clusterSpecCodec, operationCodec, planCodec, recipeCodec } from "../../../lib/contracts/codecs.js";
import { PHASES } from "../../../lib/contracts/phases.js";
import { failed } from "../../../lib/errors.js";
import { StepWorker } from "../../../lib/steps/step-worker.js";
import { Journal } from "../../../services/orchestrator/engine/journal/journal.js";
import { Operations } from "../../../services/orchestrator/engine/operations.js";
import { realNats } from "../../support/real-nats.js";
import { ModelCluster, masters, workers } from "../../unit/services/orchestrator/plan/model-cluster.js";

export const HOSTS = [...masters(1, 2, 3), ...workers(4, 5)];
export const BROKEN = { code: "BROKEN", message: "it broke" };
export const SERVICES = ["host-agent", "registry", "kube"];
export const until = (check) => vi.waitFor(check, { timeout: 60_000, interval: 20 });
export const nameOf = ({ phase, host }) => `${phase} ${host?.address.split(".")[3] ?? ""}`.trim();

/** A real worker, with `handler` standing in for what each step does on its host. */
export async function startWorker(context, service, handler) {
  const handlers = Object.fromEntries(Object.keys(PHASES).map((phase) => [phase, handler]));
  const worker = new StepWorker(context, service, handlers, async () => ({ exitCode: 0, stdout: "", log: "" }));
  await worker.start();
  return worker;
}

/** Leaves an operation as an orchestrator would that died just after planning it. */
export async function journalPlan(context, draft, { id = "op", cluster = "c", pool = "default", ...more } = {}) {
  const { vault, bus, records } = context;
  const plan = planCodec.create({
    ...draft.plan,
    ...{ version: 1, cluster, pool },
    recipeRef: await vault.put(pool, recipeCodec, draft.recipe),
    specRef: await vault.put(
      pool,
      clusterSpecCodec,
      clusterSpecCodec.create({ agentPool: pool, hosts: draft.hostsToRecord }),
    ),
  });
  const { keepFailedHosts = false, deadlines = {} } = more;
  const header = { cluster, pool, workflow: "apply", planRef: await vault.put(pool, planCodec, plan), keepFailedHosts };
  await records.unfinished.put(id, { operation: operationCodec.create({ id, cluster }) });
  await Journal.begin(bus, id, plan, { header, deadlines, caller: "me" });
}

export function outcomeOf({ state, hosts }) {
  const word = (value) => value.replace("OPERATION_STATE_", "").toLowerCase();
  return {
    state: word(state),
    hosts: hosts.map((each) => word(each.state) + (each.rolledBack ? ", rolled back" : "")),
  };
}

export async function audited({ bus }, subject = "slipway.audit.>") {
  const events = [];
  for await (const message of readStream(bus, AUDIT_STREAM, subject)) events.push(message.json());
  return events;
}

export async function expectWholeAudit(context, id = "op") {
  const { progress } = await Journal.load(context, id);
  const sequences = (await audited(context, `slipway.audit.*.${id}.*`)).map(({ data }) => data.sequence);
  expect(sequences).toEqual(Array.from({ length: progress.sequence }, (_, index) => index + 1));
}

/** The real runner, bus and workers, and one operation that is ready to be resumed. */
export async function stage(act, options = {}) {
  const { model = new ModelCluster(), hosts = HOSTS, services = SERVICES, settings = {}, ...terms } = options;
  const connect = await realNats();
  const steps = [];
  const commands = new Map();
  const handler = async (step) => {
    const name = nameOf(step.command);
    steps.push(name);
    commands.set(name, step.command);
    await act(name, step);
  };
  const addWorker = async (service, more = {}) =>
    startWorker(await connect(service, { ...settings, ...more }), service, handler);
  const running = Object.fromEntries(await Promise.all(services.map(async (name) => [name, await addWorker(name)])));

  const context = await connect("orchestrator", settings);
  await journalPlan(context, model.plan(hosts), terms);
  const operations = new Operations(context);
  const finish = async (by = operations) => {
    await by.resume("op", "me");
    await by.driver.drain();
    return outcomeOf(await by.catalogue.get("op"));
  };
  const on = (number) => steps.filter((name) => name.endsWith(` ${number}`)).map((name) => name.split(" ")[0]);
  return { steps, commands, on, finish, operations, context, connect, addWorker, running };
}

export const failAt =
  (...names) =>
  (name) => {
    if (names.includes(name)) throw failed(BROKEN);
  };

export function pauseAt(paused) {
  let release: () => void;
  const released = new Promise<void>((resolve) => (release = resolve));
  return { act: (name) => (name === paused ? released : undefined), release };
}
