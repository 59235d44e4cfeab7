import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { contracts } from "../../../lib/contracts/codec.js";
import { clusterSpecCodec, recipeCodec } from "../../../lib/contracts/codecs.js";
import { connectApi } from "../../../lib/grpc/connect-api.js";
import { observeHost } from "../../../lib/service/calls.js";
import { answerCalls } from "../../../lib/service/link-calls.js";
import { readTarget } from "../../../services/orchestrator/cluster/read-target.js";
import { startOrchestrator } from "../../../services/orchestrator/index.js";
import { realNats } from "../../support/real-nats.js";
import { at, masters, workers } from "../../unit/services/orchestrator/plan/model-cluster.js";

const marked = (clusterId) => ({ facts: { owner: { version: 1, cluster: "c", clusterId } } });
const [OURS, NAMESAKE, BARE] = [marked("ours"), marked("theirs"), { facts: {} }];
const DOWN = { unreachable: { code: "HOST_UNREACHABLE" } };
const [REFUSES, NEW_KEY] = ["LOGIN_REFUSED", "HOST_KEY_CHANGED"].map((code) => ({ error: { code } }));

/** A record of the master 1 and the worker 2. A stand-in for the host agent shows `machines`, so nothing is dialled. */
async function recordedCluster(machines) {
  const connect = await realNats();
  answerCalls(await connect("host-agent"), observeHost, async (_pool, { address }) => {
    return machines[address.split(".")[3]] ?? BARE;
  });
  const context = await connect("orchestrator");
  const spec = clusterSpecCodec.create({ name: "c", agentPool: "default", hosts: [...masters(1), ...workers(2)] });
  const specRef = await context.vault.put("default", clusterSpecCodec, spec);
  const recipeRef = await context.vault.put("default", recipeCodec, recipeCodec.create());
  const record = (clusterId) =>
    context.records.clusters.put("c", {
      name: "c",
      pool: "default",
      specRef,
      recipeRef,
      clusterId,
      removedHosts: [at(3)],
    });
  await record("ours");
  return { context, record };
}

const fileOf = (number) => ({
  name: "Clusterfile",
  text: JSON.stringify({
    ...{ apiVersion: "sealer.io/v2", kind: "Cluster", metadata: { name: "c" } },
    spec: { image: "k:1", ssh: { passwd: "secret" }, hosts: [{ ips: [at(number)], roles: ["master"] }] },
  }),
});

const verdictOf = (call) =>
  call.then(
    () => "accepted",
    (error) => error.problems?.[0].code ?? String(error),
  );

test("every call that takes a Clusterfile refuses one that lists no host of the cluster of its name", async () => {
  const { context } = await recordedCluster({ 1: OURS, 2: OURS });
  const address = `unix:${join(context.settings.home, "api.sock")}`;
  const orchestrator = await startOrchestrator(context, { addresses: [address], mode: "embedded" });
  const api = connectApi(address, {});
  onTestFinished(() => api.close() ?? orchestrator.close());
  // What some calls check before they read the file.
  const valid = { command: ["true"], path: "/etc/motd", goal: { workload: "a/b", replicas: 1 }, unencrypted: true };
  const request = { ...valid, caller: "ci", names: ["shop"], clusterfile: fileOf(9) };
  const verdicts = {};
  const methods = contracts()
    .lookup("slipway.v1")
    .nestedArray.flatMap((each) => each.methodsArray ?? []);
  for (const method of methods) {
    // A restore may go onto fresh machines. The removal rule judges its target.
    if (!method.resolvedRequestType.fields.clusterfile || /^(Restore|UploadBackup)$/.test(method.name)) continue;
    const name = method.name.replace(/^./, (first) => first.toLowerCase());
    const call = Object.values(api).find((service) => service[name])[name];
    const answer = call(method.requestStream ? [request] : request);
    verdicts[method.name] = await verdictOf(method.responseStream ? answer[Symbol.asyncIterator]().next() : answer);
  }
  expect(Object.keys(verdicts)).toEqual(expect.arrayContaining(["Apply", "DeleteCluster", "Exec", "PruneRegistry"]));
  expect(Object.entries(verdicts).filter(([, verdict]) => verdict !== "NO_HOST_IN_COMMON")).toEqual([]);
});

test("a file's host is judged by its mark, also against a record that has no cluster id", async () => {
  const machines = {};
  const { context, record } = await recordedCluster(machines);
  const REFUSED = "NO_HOST_IN_COMMON";
  const cases = [
    ["a member", 1, { 1: OURS, 2: OURS }, "accepted"],
    ["a member under a new address", 9, { 1: DOWN, 2: OURS, 9: OURS }, "accepted"],
    ["a member that is down", 1, { 1: DOWN, 2: OURS }, "accepted"],
    ["a bare host, once the cluster's hosts are wiped", 9, { 1: NEW_KEY, 2: BARE }, "accepted"],
    ["a bare host", 9, { 1: OURS, 2: OURS }, REFUSED],
    ["a bare host, with only a worker up", 9, { 1: DOWN, 2: OURS }, REFUSED],
    ["a bare host, with a login that the cluster refuses", 9, { 1: REFUSES, 2: REFUSES }, REFUSED],
    ["a mistyped address", 9, { 1: OURS, 2: OURS, 9: DOWN }, REFUSED],
    ["a bare machine at a member's address", 1, { 1: BARE, 2: OURS }, REFUSED],
    ["another host key at a member's address", 1, { 1: NEW_KEY, 2: OURS }, REFUSED],
    ["another cluster of the name", 9, { 1: OURS, 2: OURS, 9: NAMESAKE }, REFUSED],
    ["another cluster of the name at a member's address", 1, { 1: NAMESAKE, 2: OURS }, REFUSED],
    ["a host that was removed while it was down", 3, { 1: OURS, 2: OURS, 3: OURS }, REFUSED],
  ];
  for (const clusterId of ["ours", ""]) {
    await record(clusterId);
    for (const [title, listed, shown, expected] of cases) {
      Object.assign(machines, { 9: BARE }, shown);
      const verdict = await verdictOf(readTarget(context, { cluster: "", clusterfile: fileOf(listed) }));
      expect.soft(verdict, `${title}, with the id "${clusterId}"`).toBe(expected);
    }
  }
});

test("a name does not reach another cluster that has since taken the recorded hosts", async () => {
  const { context } = await recordedCluster({ 1: NAMESAKE, 2: NAMESAKE });
  expect(await verdictOf(readTarget(context, { cluster: "c" }))).toBe("CLUSTER_REPLACED");
});
