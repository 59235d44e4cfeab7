import { setTimeout as delay } from "node:timers/promises";
import { headers } from "nats";
import pLimit from "p-limit";
import { expect } from "vitest";
import { clusterSpecCodec, commandCodec, journalPageCodec } from "../../../lib/contracts/codecs.js";
import { PHASES } from "../../../lib/contracts/phases.js";
import { failed } from "../../../lib/errors.js";
import { addressesOf } from "../../../services/orchestrator/cluster/observed.js";
import { Journal } from "../../../services/orchestrator/engine/journal/journal.js";
import { Operations } from "../../../services/orchestrator/engine/operations.js";
import { realNats } from "../../support/real-nats.js";
import { seeded } from "../../support/seeded.js";
import { at, ModelCluster, masters, workers } from "../../unit/services/orchestrator/plan/model-cluster.js";
import { BROKEN, expectWholeAudit, journalPlan, nameOf, outcomeOf, SERVICES, startWorker } from "./staged-operation.js";

const SMALL = [...masters(1), ...workers(4)];
export const SCENARIOS = {
  install: { after: [...masters(1, 2), ...workers(4)] },
  "scale-up": { before: masters(1), after: [...masters(1, 2), ...workers(4)] },
  "scale-down": { before: [...masters(1, 2), ...workers(4)], after: masters(1) },
  "removal of dead hosts": { before: [...masters(1, 2, 3), ...workers(4)], dead: [3, 4], after: masters(1, 2) },
  delete: { before: SMALL, after: SMALL, request: { workflow: "delete" } },
  "renewal of certificates": {
    before: SMALL,
    after: SMALL,
    request: { workflow: "cert-renew", renewal: { names: [] } },
  },
  restore: { before: SMALL, after: SMALL, restores: true },
  "rollback of a master": { before: masters(1), after: masters(1, 2), failing: "join-master 2", ends: "failed" },
  "rollback of a founding master": { after: masters(1, 2), failing: "join-master 2", ends: "failed" },
  "rollback of an install": { after: SMALL, failing: "init 1", ends: "failed" },
};

function modelFor({ before, dead = [] }) {
  const model = new ModelCluster();
  const phases = Object.keys(PHASES).filter((phase) => /^(pre|post)-(init-host|clean-host|[a-z]+)$/.test(phase));
  model.recipe.hooks = phases.map((phase) => ({ name: phase, phase, roles: ["master"], addresses: [], script: "" }));
  model.recipe.apps = [{ name: "app", script: "" }];
  if (before) model.apply(before);
  for (const number of dead) model.machine(at(number)).down = true;
  return model;
}

/** One run of a scenario, on a model of its own. */
class Run {
  starts = new Map();
  /** The hosts' completion markers. */
  applied = new Set();
  heldBack = [];
  lateDispatches = [];

  constructor(scenario, id) {
    this.model = modelFor(scenario);
    this.draft = this.model.plan(scenario.after, scenario.restores ? this.model.backup() : scenario.request);
    Object.assign(this, { id, failing: scenario.failing, random: seeded(id) });
  }

  async handle(step) {
    const { command } = step;
    this.starts.set(command.dispatch, [...(this.starts.get(command.dispatch) ?? []), command]);
    await delay(this.random.below(4));
    await step.confirm();
    if (!this.applied.has(command.step)) {
      const [registryHosts, registrySources] = [command.registryHosts, command.registrySources].map(addressesOf);
      const topology = { masters: command.masters, registryHosts, registrySources };
      this.model.step({ phase: command.phase, topology }, command.host, this.draft.plan);
      this.applied.add(command.step);
    }
    if (nameOf(command) === this.failing) throw failed(BROKEN);
  }

  /** Repeats some messages at once, and others after their host has moved on. */
  meddle({ subject, data }, repeat) {
    const command = subject.startsWith("slipway.cmd.") ? commandCodec.decode(data) : undefined;
    const isDue = (held) => command && held.host === command.host?.address && held.step !== command.step;
    for (const held of this.heldBack.filter(isDue)) repeat(held);
    this.heldBack = this.heldBack.filter((held) => !isDue(held));
    const choice = this.random.below(8);
    if (choice === 0) repeat({ subject, data });
    if (choice !== 1) return;
    this.heldBack.push({
      subject,
      data,
      host: command?.host?.address ?? this.random.pick([at(1), at(4)]),
      step: command?.step,
    });
    if (command?.host) this.lateDispatches.push(command.dispatch);
    else if (command) this.heldBack.pop();
  }
}

/** Stores the journal up to an entry and dies, before or after telling the auditors. */
function crashAfter({ bus }, sequence, beforeAudit) {
  const publish = bus.jetStream.publish.bind(bus.jetStream);
  let isDue = false;
  const die = () => bus.connection.close().then(() => Promise.reject(new Error("crashed")));
  bus.jetStream.publish = async (subject, data, options) => {
    if (!subject.startsWith("slipway.journal.")) return publish(subject, data, options);
    if (isDue) return die();
    const page = journalPageCodec.decode(data);
    const entries = page.entries.filter(({ event }) => event.sequence <= sequence);
    const stored = await publish(subject, journalPageCodec.encode({ ...page, entries }), options);
    isDue = entries.at(-1).event.sequence === sequence;
    return isDue && (beforeAudit || entries.length < page.entries.length) ? die() : stored;
  };
}

/** Plays a scenario once for each entry of its journal, with the runner dying after that entry. */
export async function crashEverywhere(title) {
  const scenario = SCENARIOS[title];
  const connect = await realNats();
  const runs = new Map();
  for (const service of SERVICES) {
    await startWorker(await connect(service, { slots: 500 }), service, (step) =>
      runs.get(step.command.operation).handle(step),
    );
  }
  const successor = await connect("orchestrator");
  const { connection } = (await connect("meddler")).bus;
  const repeated = headers();
  repeated.set("Repeated", "yes");
  for (const subject of ["slipway.cmd.>", "slipway.result.>"]) {
    const callback = (_error, message) => {
      if (message.headers?.has("Repeated")) return;
      const id = subject.includes("cmd") ? commandCodec.decode(message.data).operation : message.subject.split(".")[3];
      if (!id.endsWith("-0"))
        runs.get(id).meddle(message, (copy) => connection.publish(copy.subject, copy.data, { headers: repeated }));
    };
    connection.subscribe(subject, { callback });
  }
  await connection.flush();

  const play = async (crashPoint) => {
    const id = `${title.replaceAll(" ", "-")}-${crashPoint}`;
    const run = new Run(scenario, id);
    runs.set(id, run);
    await journalPlan(successor, run.draft, { id, cluster: id });
    let finished = [];
    let earlier = [];
    if (crashPoint > 0) {
      const context = await connect("orchestrator");
      const doomed = new Operations(context);
      crashAfter(context, crashPoint, run.random.below(2) === 0);
      await doomed.resume(id, "me").catch(() => undefined);
      await doomed.driver.drain();
      await context.bus.connection.close();
      // In place of the 20 s that the lease takes to expire.
      await successor.records.leases.delete(id);
      finished = [...(await Journal.load(successor, id)).progress.succeeded.keys()].map((step) => `0/${step}`);
      earlier = [...run.starts.keys()];
    }
    const operations = new Operations(successor);
    await operations.takeOverInterrupted((each) => each === id);
    await operations.driver.drain();

    const later = [...run.starts].filter(([dispatch]) => !earlier.includes(dispatch));
    expect(
      later.map(([, [{ step }]]) => step).filter((step) => finished.includes(step)),
      id,
    ).toEqual([]);
    expect(
      run.lateDispatches.filter((dispatch) => run.starts.get(dispatch)?.length > 1),
      id,
    ).toEqual([]);
    await expectWholeAudit(successor, id);
    const { machines, nodes, etcd, state } = run.model;
    const record = await successor.records.clusters.get(id);
    const { progress } = await Journal.load(successor, id);
    const endState = {
      ...{ machines: new Map([...machines].filter(([, machine]) => machine.owner)), nodes, etcd, state },
      outcome: outcomeOf(await operations.catalogue.get(id)),
      record: record && [record.removedHosts, (await successor.vault.get(clusterSpecCodec, record.specRef)).hosts],
      unfinished: await successor.records.unfinished.get(id),
    };
    return { endState, entries: progress.sequence, late: run.lateDispatches.length };
  };

  const undisturbed = await play(0);
  expect(undisturbed.endState.outcome.state).toBe(scenario.ends ?? "succeeded");
  // The first two entries, the request and its plan, are stored together, and every run starts from them.
  const crashPoints = Array.from({ length: undisturbed.entries - 2 }, (_, index) => index + 3);
  const limit = pLimit(8);
  const played = await Promise.all(crashPoints.map((point) => limit(play, point)));
  for (const [index, { endState }] of played.entries()) {
    expect(endState, `a crash after entry ${crashPoints[index]}`).toEqual(undisturbed.endState);
  }
  expect(played.some(({ late }) => late > 0)).toBe(true);
}
