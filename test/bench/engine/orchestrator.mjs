// The real runner, journal and audit trail. It runs `operations` plans at once, each of `steps` on `addresses` or on so many `hosts`.
import { strict as assert } from "node:assert";
import { randomBytes } from "node:crypto";
import * as codecs from "../../../dist/lib/contracts/codecs.js";
import { Journal } from "../../../dist/services/orchestrator/journal/journal.js";
import { Operations } from "../../../dist/services/orchestrator/operations/operations.js";
import { connect, PHASE, terms } from "./context.mjs";

const { operations: count = 1, hosts = 0, steps = 20, ssh } = terms;
const addresses = terms.addresses ?? Array.from({ length: hosts }, (_, index) => `198.19.${index >> 8}.${index % 256}`);
const context = await connect("orchestrator");
const operations = new Operations(context);
const store = (codec, fields) => context.vault.put("default", codec, codec.create(fields));

async function launch() {
  const id = randomBytes(8).toString("hex");
  const accessRef = await store(codecs.hostAccessCodec, { ssh });
  const plan = codecs.planCodec.create({
    ...{ version: 1, cluster: `c${id}`, clusterId: "bench", pool: "default" },
    hosts: Object.fromEntries(addresses.map((address) => [address, { address, accessRef, roles: ["node"] }])),
    stages: Array.from({ length: steps }, () => ({ phase: PHASE, hosts: addresses })),
    recipeRef: await store(codecs.recipeCodec, {}),
    specRef: await store(codecs.clusterSpecCodec, {}),
  });
  const header = {
    cluster: plan.cluster,
    pool: "default",
    workflow: "apply",
    planRef: await store(codecs.planCodec, plan),
  };
  await Journal.begin(context.bus, id, plan, { header, deadlines: {}, caller: "bench" });
  await operations.resume(id, "bench");
  return id;
}

const began = performance.now();
const ids = await Promise.all(Array.from({ length: count }, launch));
await operations.driver.drain();
const measured = { seconds: (performance.now() - began) / 1000, peakBytes: process.resourceUsage().maxRSS * 1024 };
for (const id of ids) {
  const { progress } = await Journal.load(context, id);
  assert.equal(progress.succeeded.size, addresses.length * steps, JSON.stringify(progress.problems[0]));
}
console.log(JSON.stringify(measured));
process.exit();
