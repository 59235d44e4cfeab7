import { beside, run } from "./processes.mjs";

export const measuring = (program, terms) => [
  process.execPath,
  beside("engine/measure.mjs"),
  program,
  JSON.stringify(terms),
];
const measure = async (program, terms) => JSON.parse(await run(measuring(program, terms)));
const secondsOf = async (terms) => (await measure("orchestrator", { agents: 1, ...terms })).seconds;

export async function engine({ wanted }) {
  const { seconds: ours, peakBytes } = await measure("orchestrator", { agents: 1, hosts: 5_000 });
  const rows = {};
  if (wanted.has("engine"))
    rows.engine = { ours, baseline: (await measure("bare-queue", { messages: 100_000 })).seconds, peakBytes };
  if (wanted.has("engine-growth")) rows["engine-growth"] = { ours, baseline: await secondsOf({ hosts: 500 }) };
  return rows;
}

export async function manyClusters() {
  return {
    "many-clusters": {
      ours: await secondsOf({ operations: 100, hosts: 5 }),
      baseline: await secondsOf({ hosts: 500 }),
    },
  };
}

export async function agents() {
  const terms = { hosts: 480, steps: 2, waitMs: 1_000 };
  return { agents: { ours: await secondsOf({ ...terms, agents: 4 }), baseline: await secondsOf(terms) } };
}
