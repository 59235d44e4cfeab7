import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { clusterSpecCodec } from "../../../lib/contracts/codecs.js";
import { serviceDefinition } from "../../../lib/grpc/service-definition.js";
import { createLogger } from "../../../lib/logger.js";
import { openServiceContext } from "../../../lib/service/service-context.js";
import { auditOf, Deployment } from "../../support/deployment.js";

const SERVICES = { ClusterService: "clusters", OperationService: "operations", ImageService: "images" };
const CALLS = Object.keys(SERVICES).flatMap((service) =>
  Object.entries(serviceDefinition(service)).map(([name, method]) => ({ ...method, client: SERVICES[service], name })),
);
// Every other call of the API, present or future, must leave an event.
const ONLY_READS =
  /^(get(Caller|Cluster|ClusterCheck|Clusterfile|SupportBundle|Operation|Image|ImageSbom)|list.*|check.*|plan|watchOperation|readAudit|readBlob|saveImage)$/;

let deployment: Deployment;
beforeAll(async () => {
  deployment = new Deployment(mkdtempSync(join(tmpdir(), "slipway-audited-")));
  await deployment.up(["a"]);
});
afterAll(() => deployment.down().finally(() => rmSync(deployment.folder, { recursive: true })));

async function eventsOf(name, work) {
  await work(deployment.caller(name, "administer"));
  return (await auditOf(deployment.admin)).filter(({ caller }) => caller === name);
}

test.each(CALLS.filter(({ name }) => !ONLY_READS.test(name)).map((each) => [each.name, each]))(
  "%s leaves one audit event with its caller, whatever comes of it",
  async (name, { client, requestStream, responseStream }) => {
    const request = { cluster: "unknown" };
    const call = async (api) => {
      const answer = api[client][name](requestStream ? [request] : request);
      if (responseStream) for await (const _ of answer);
      else await answer;
    };
    let outcome = "succeeded";
    const events = await eventsOf(name, (api) => call(api).catch(() => (outcome = "refused")));
    expect(events).toMatchObject([{ outcome }]);
  },
);

test("an uploaded file is audited with its cluster, and a call that only reads is not audited", async () => {
  const { bus, records, vault } = await openServiceContext("test", deployment.control, createLogger("silent"));
  deployment.stops.push(() => bus.connection.close());
  const specRef = await vault.put("a", clusterSpecCodec, clusterSpecCodec.create({ name: "c", agentPool: "a" }));
  await records.clusters.put("c", { name: "c", pool: "a", specRef });
  const events = await eventsOf("uploader", async ({ clusters }) => {
    await clusters.listClusters({});
    await clusters.uploadFile([{ cluster: "c", chunk: Buffer.from("text") }]);
  });
  expect(events).toMatchObject([{ type: "file-uploaded", cluster: "c", pool: "a" }]);
});
