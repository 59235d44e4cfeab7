import { parseArgs } from "node:util";
import { addWorkerAtThousand, installAndGrow, installFar, installOld, upgrade } from "./cluster-rows.mjs";
import { agents, engine, manyClusters } from "./engine-rows.mjs";
import { fleet } from "./fleet-rows.mjs";
import { bytes, fanOut } from "./light-host-rows.mjs";

// Rows of one scenario share its hosts. It gives {ours, baseline} for each row that is wanted.
const ROWS = {
  install: { scenario: installAndGrow, unit: "s", target: 0.6 },
  "install-old": { scenario: installOld, unit: "s", target: 0.7 },
  "install-far": { scenario: installFar, unit: "s", target: 0.35 },
  "add-worker": { scenario: installAndGrow, unit: "s", target: 0.8 },
  "add-worker-at-1000": { scenario: addWorkerAtThousand, unit: "s", target: 1.2 },
  upgrade: { scenario: upgrade, unit: "s", target: 0.6 },
  "no-op": { scenario: installAndGrow, unit: "s", target: 1.5 },
  "fan-out-openssh": { scenario: fanOut, unit: "s", target: 1.2 },
  "fan-out-ansible": { scenario: fanOut, unit: "s", target: 0.2 },
  bytes: { scenario: bytes, unit: "bytes", target: 1.3 },
  engine: { scenario: engine, unit: "s", target: 20, mostBytes: 500e6 },
  "engine-growth": { scenario: engine, unit: "s", target: 12 },
  "many-clusters": { scenario: manyClusters, unit: "s", target: 1.5 },
  agents: { scenario: agents, unit: "s", target: 0.3 },
  clusters: { scenario: fleet, unit: "s", target: 2 },
  "clusters-page": { scenario: fleet, unit: "s", target: 2 },
  "fleet-page": { scenario: fleet, unit: "s", target: 2 },
  "check-round": { scenario: fleet, unit: "bytes", target: 1 },
};

const USAGE = `npm run bench -- [--only ROW]... [--runs N] [--json] [--timelines FOLDER]
Rows: ${Object.keys(ROWS).join(", ")}`;

function readFlags() {
  const options = {
    only: { type: "string", multiple: true, default: Object.keys(ROWS) },
    runs: { type: "string", default: "3" },
    json: { type: "boolean" },
    timelines: { type: "string" },
    help: { type: "boolean" },
  };
  try {
    const { values } = parseArgs({ options });
    const unknown = values.only.find((row) => !Object.hasOwn(ROWS, row));
    if (unknown !== undefined) throw new Error(`There is no row "${unknown}"`);
    if (!/^[1-9]\d*$/.test(values.runs)) throw new Error(`--runs takes a count, not "${values.runs}"`);
    return values;
  } catch (error) {
    console.error(`${error.message}\n${USAGE}`);
    process.exit(2);
  }
}

const flags = readFlags();
if (flags.help) {
  console.log(USAGE);
  process.exit(0);
}

const median = (values) => {
  const sorted = values.toSorted((a, b) => a - b);
  return (sorted[(sorted.length - 1) >> 1] + sorted[sorted.length >> 1]) / 2;
};
const rounded = (value) => Number(value.toPrecision(3));

function summary(row, runs) {
  const [ours, baseline] = ["ours", "baseline"].map((side) => median(runs.map((run) => run[side])));
  const ratios = runs.map((run) => run.ours / run.baseline);
  const { unit, target, mostBytes } = ROWS[row];
  const spread = [Math.min(...ratios), Math.max(...ratios)].map(rounded);
  return {
    row,
    ours,
    baseline,
    unit,
    ratio: rounded(ours / baseline),
    spread,
    target,
    met: ours / baseline <= target && (!mostBytes || runs.every(({ peakBytes }) => peakBytes < mostBytes)),
    runs,
  };
}

const wanted = new Set(flags.only);
const samples = new Map([...wanted].map((row) => [row, []]));
for (const scenario of new Set([...wanted].map((row) => ROWS[row].scenario))) {
  for (let run = 1; run <= Number(flags.runs); run++) {
    console.error(`Starting run ${run} of ${[...wanted].filter((row) => ROWS[row].scenario === scenario).join(", ")}`);
    for (const [row, sample] of Object.entries(await scenario({ wanted, timelines: flags.timelines }))) {
      samples.get(row)?.push(sample);
      console.error(`${row}, run ${run}: ${JSON.stringify(sample)}`);
    }
  }
}

const results = [...samples].map(([row, runs]) => summary(row, runs));
const shown = ({ row, ours, baseline, unit, ratio, spread, target, met }) => [
  row,
  { ours: rounded(ours), baseline: rounded(baseline), unit, ratio, spread: spread.join(" to "), target, met },
];
if (flags.json) console.log(JSON.stringify(results));
else console.table(Object.fromEntries(results.map(shown)));
