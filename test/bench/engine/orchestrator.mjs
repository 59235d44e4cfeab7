// The real runner, journal and audit trail. It runs `operations` plans at once, each of `steps` on `addresses` or on so many `hosts`.
// With `image`, the step puts that image on the hosts, three of which are registry hosts.

import { strict as assert } from "node:assert";
import { randomBytes } from "node:crypto";
import * as codecs from "../../../dist/lib/contracts/codecs.js";
import { wholeCluster } from "../../../dist/services/orchestrator/cluster/read-cluster.js";
import { Journal } from "../../../dist/services/orchestrator/engine/journal/journal.js";
import { Operations } from "../../../dist/services/orchestrator/engine/operations.js";
import { connect, PHASE, terms } from "./context.mjs";

const { operations: count = 1, hosts = 0, steps = 20, ssh, image } = terms;
const addresses = terms.addresses ?? Array.from({ length: hosts }, (_, index) => `198.19.${index >> 8}.${index % 256}`);
const context = await connect("orchestrator");
const operations = new Operations(context);
const store = (codec, fields) => context.vault.put("default", codec, codec.create(fields));

async function recipeOf() {
  const spec = { image, ssh: { passwd: "unused" }, hosts: [{ ips: addresses, roles: ["master"] }] };
  const text = JSON.stringify({ apiVersion: "sealer.io/v2", kind: "Cluster", metadata: { name: "bench" }, spec });
  const { recipe, problems } = await wholeCluster(context, { clusterfile: { name: "bench", text } });
  assert.deepEqual(problems, []);
  return recipe;
}

const recipe = image ? await recipeOf() : { registry: {} };
const stage = image ? { phase: "rootfs", topology: { registryHosts: addresses.slice(0, 3) } } : { phase: PHASE };

async function launch() {
  const id = randomBytes(8).toString("hex");
  const accessRef = await store(codecs.hostAccessCodec, { ssh });
  const plan = codecs.planCodec.create({
    ...{ version: 1, cluster: `c${id}`, clusterId: "bench", pool: "default" },
    hosts: Object.fromEntries(addresses.map((address) => [address, { address, accessRef, roles: ["node"] }])),
    stages: Array.from({ length: steps }, () => ({ ...stage, hosts: addresses })),
    recipeRef: await store(codecs.recipeCodec, recipe),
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
