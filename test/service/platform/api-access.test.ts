import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Client, credentials, Metadata, status } from "@grpc/grpc-js";
import protobuf from "protobufjs";
import { afterAll, beforeAll, expect, test } from "vitest";
import { readAuthority } from "../../../cli/credentials/authority.js";
import { createAuthority, issueCertificate } from "../../../lib/cluster/issue-certificate.js";
import { putGrant, readGrants, writeGrants } from "../../../lib/config/access-file.js";
import { planCodec, recipeCodec } from "../../../lib/contracts/codecs.js";
import { serviceDefinition } from "../../../lib/grpc/service-definition.js";
import { createLogger } from "../../../lib/logger.js";
import { openServiceContext } from "../../../lib/service/service-context.js";
import { indexOperation } from "../../../services/orchestrator/engine/driver.js";
import { Journal } from "../../../services/orchestrator/engine/journal/journal.js";
import { auditOf, Deployment } from "../../support/deployment.js";

const SERVICES = {
  ClusterService: "clusters",
  OperationService: "operations",
  ImageService: "images",
  RegistryService: "registry",
};
const CALLS = Object.keys(SERVICES).flatMap((service) =>
  Object.entries(serviceDefinition(service)).map(([name, method]) => ({ ...method, service, name })),
);
const FOR_ADMINISTRATORS =
  /^(get(Kubeconfig|Clusterfile|SupportBundle)|backup|downloadBackup|upload.*|restore|revoke.*|forget.*|proxy|exec|copy|maintain|repair|rotateCa|setLogin|inspectCluster)$/;
const FOR_VIEWERS = /^(get(?!Kubeconfig|Clusterfile|SupportBundle)|list|check|watch|readAudit)/;

let deployment: Deployment;
beforeAll(async () => {
  deployment = new Deployment(mkdtempSync(join(tmpdir(), "slipway-access-")));
  await deployment.up(["a", "b"]);
});
afterAll(() => deployment.down().finally(() => rmSync(deployment.folder, { recursive: true })));

const codeOf = (answer) =>
  Promise.resolve(answer).then(
    () => "none",
    (error) => error.problems[0].code,
  );
async function call(api, { service, name, requestStream, responseStream }) {
  const answer = api[SERVICES[service]][name](requestStream ? [] : {});
  if (!responseStream) return answer;
  for await (const _ of answer) return;
}

async function withCertificate(
  commonName,
  { authority = readAuthority(deployment.at("authority")), lifetimeSeconds = 600 } = {},
) {
  const { certificate: cert, key } = await issueCertificate(authority, {
    commonName,
    names: [],
    isClient: true,
    lifetimeSeconds,
  });
  return deployment.connect({ cert, key });
}

const NOBODY = "unknown (127.0.0.1)";
test.each([
  ["no credentials", () => deployment.connect({ caller: "admin" }), NOBODY],
  ["a wrong token", () => deployment.connect({ token: "guess" }), NOBODY],
  ["an expired token", () => deployment.caller("old", "administer", { expires: "2020-01-01T00:00:00Z" }), "old"],
  [
    "another authority's certificate",
    async () => withCertificate("admin", { authority: await createAuthority("Slipway CA", "Slipway") }),
    NOBODY,
  ],
  ["an expired certificate", () => withCertificate("admin", { lifetimeSeconds: -60 }), NOBODY],
  ["the certificate of someone who is not listed", () => withCertificate("stranger"), NOBODY],
])("with %s, every call is refused and audited", async (_, connect, caller) => {
  const [api, known] = [await connect(), (await auditOf(deployment.admin)).length];
  for (const each of CALLS) expect(await codeOf(call(api, each)), each.name).toBe("UNAUTHENTICATED");
  expect((await auditOf(deployment.admin)).slice(known)).toMatchObject(
    CALLS.map(({ path }) => ({ type: "refused", caller, method: path.slice(1) })),
  );
  expect(CALLS.length).toBeGreaterThan(30);
});

test.each([
  ["view", (name) => !FOR_VIEWERS.test(name)],
  ["backup", (name) => !FOR_VIEWERS.test(name) && name !== "sendBackup"],
  // The role `plan` may plan only an apply, and the request here names no workflow.
  ["plan", (name) => !FOR_VIEWERS.test(name)],
  ["operate", (name) => FOR_ADMINISTRATORS.test(name)],
  ["administer", () => false],
])("the role %s is refused exactly the calls above it, and each is audited", async (role, isAbove) => {
  const api = deployment.caller(role, role);
  for (const each of CALLS)
    expect((await codeOf(call(api, each))) === "NOT_PERMITTED", each.name).toBe(isAbove(each.name));
  const audited = (await auditOf(deployment.admin)).filter(({ caller, method }) => caller === role && method);
  expect(audited.map(({ method }) => `/${method}`)).toEqual(
    CALLS.filter(({ name }) => isAbove(name)).map(({ path }) => path),
  );
});

test("the role operate may ask for a kubeconfig of the ClusterRole view, and of no other", async () => {
  const { clusters } = deployment.caller("deployer", "operate");
  const requests = [{ role: "view" }, { role: "edit" }, { role: "" }, { role: "view", namespace: "" }];
  const codes = await Promise.all(requests.map((each) => codeOf(clusters.getKubeconfig({ cluster: "none", ...each }))));
  expect(codes).toEqual(["CLUSTER_NOT_FOUND", "NOT_PERMITTED", "INVALID_ROLE", "INVALID_NAME"]);
});

const fileOf = (name, agentPool, image = "k:1") => ({
  text: JSON.stringify({
    apiVersion: "sealer.io/v2",
    kind: "Cluster",
    metadata: { name },
    spec: {
      image,
      agentPool,
      ssh: { passwd: "x" },
      hosts: [{ ips: ["127.0.0.1"], roles: ["master"], ssh: { port: 1 } }],
    },
  }),
});

test("a caller with limits sees nothing beyond them, and cannot take another pool's cluster name", async () => {
  const context = await openServiceContext("test", deployment.control, createLogger("silent"));
  deployment.stops.push(() => context.bus.connection.close());
  for (const [index, pool] of ["a", "b"].entries()) {
    const [cluster, id] = [`of-${pool}`, String(index).repeat(16)];
    await context.records.clusters.put(cluster, {
      name: cluster,
      pool,
      recipeRef: await context.vault.put(pool, recipeCodec, { cluster }),
    });
    await context.records.images.put(`${pool}/k:1`, { image: { name: `${pool}/k:1` } });
    const plan = planCodec.create({ version: 1, cluster, pool });
    const header = { cluster, pool, planRef: await context.vault.put(pool, planCodec, plan) };
    const journal = await Journal.begin(context.bus, id, plan, { header, caller: `${pool}-boss` });
    await journal.append({ type: "EVENT_TYPE_ENDED", state: "OPERATION_STATE_FAILED" });
    await journal.flush();
    await indexOperation(context, journal);
  }
  const tenant = deployment.caller("tenant", "administer", { pools: ["a"], images: ["a/*"], ownImages: ["a/own:*"] });
  const { clusters, operations, images } = tenant;
  const theirs = { id: "1".repeat(16) };
  expect(await clusters.listClusters({})).toMatchObject({ names: ["of-a"] });
  expect(await operations.listOperations({})).toMatchObject({ operations: [{ cluster: "of-a" }] });
  expect(await images.listImages({})).toMatchObject({ images: [{ name: "a/k:1" }] });
  const first = (stream) => stream[Symbol.asyncIterator]().next();
  const hidden = [
    ...["getCluster", "getKubeconfig", "deleteCluster", "forgetCluster", "scaleUp"].map((name) =>
      clusters[name]({ cluster: "of-b" }),
    ),
    ...["getOperation", "cancelOperation", "resumeOperation"].map((name) => operations[name](theirs)),
    ...[
      operations.watchOperation(theirs),
      operations.readAudit({ operation: theirs.id }),
      images.saveImage({ name: "b/k:1" }),
    ].map(first),
    ...["getImage", "removeImage"].map((name) => images[name]({ name: "b/k:1" })),
  ];
  for (const code of await Promise.all(hidden.map(codeOf)))
    expect(code).toMatch(/^(CLUSTER|OPERATION|IMAGE)_NOT_FOUND$/);
  const forbidden = [
    ...[fileOf("new", "b", "a/k:1"), fileOf("of-b", "a", "a/k:1"), fileOf("new", "a", "b/k:1")].map((clusterfile) =>
      clusters.apply({ clusterfile }),
    ),
    clusters.forgetHostKeys({ pool: "b", addresses: ["192.0.2.1"] }),
    images.tagImage({ name: "a/k:1", newName: "a/k:2" }),
    images.removeImage({ name: "a/k:1", force: true }),
    ...["", "b/k:2"].map((name) => images.loadImage([{ name }])),
    deployment.caller("looker", "view").clusters.getCluster({ clusterfile: fileOf("new", "a") }),
  ];
  expect(await Promise.all(forbidden.map(codeOf))).toEqual(forbidden.map(() => "NOT_PERMITTED"));

  await images.removeImage({ name: (await images.tagImage({ name: "a/k:1", newName: "a/own:1" })).image.name });

  const seen = await auditOf(tenant);
  expect(new Set(seen.map(({ caller }) => caller))).toEqual(new Set(["a-boss", "tenant"]));
  expect(seen.filter(({ method }) => method).length).toBe(forbidden.length - 1);
  expect(
    new Set((await auditOf(deployment.caller("by-name", "view", { clusters: ["*-b"] }))).map(({ caller }) => caller)),
  ).toEqual(new Set(["b-boss"]));
});

test("lists come in pages that neither repeat nor skip", async () => {
  for (const [list, field] of [
    [deployment.admin.clusters.listClusters, "names"],
    [deployment.admin.operations.listOperations, "operations"],
    [deployment.admin.images.listImages, "images"],
  ]) {
    const first = await list({ pageSize: 1 });
    const second = await list({ pageSize: 1, pageToken: first.nextPageToken });
    expect([[...first[field], ...second[field]], second.nextPageToken]).toEqual([(await list({}))[field], ""]);
    expect(await codeOf(list({ pageToken: "?" }))).toBe("INVALID_PAGE_TOKEN");
  }
});

test("any gRPC client gets standard codes, and the fields that are wrong", async () => {
  const client = new Client(deployment.address, credentials.createSsl(Buffer.from(deployment.read("admin", "ca.crt"))));
  deployment.stops.push(() => client.close());
  const failureOf = (token, name, request) => {
    const [{ path, requestSerialize, responseDeserialize }, metadata] = [
      CALLS.find((each) => each.name === name),
      new Metadata(),
    ];
    metadata.set("authorization", `Bearer ${token}`);
    return new Promise((resolve) =>
      client.makeUnaryRequest(path, requestSerialize, responseDeserialize, request, metadata, resolve),
    );
  };
  expect((await failureOf("guess", "plan", {})).code).toBe(status.UNAUTHENTICATED);
  expect((await failureOf("view", "plan", {})).code).toBe(status.PERMISSION_DENIED);
  const { code, metadata } = await failureOf("operate", "scaleStorage", { goal: { workload: "a/b" } });
  const { root } = protobuf.parse(`syntax = "proto3";
    message Status { int32 code = 1; string message = 2; repeated Any details = 3; }
    message Any { string type_url = 1; bytes value = 2; }
    message BadRequest { message Violation { string field = 1; string description = 2; } repeated Violation field_violations = 1; }`);
  const { details, ...whole } = root.lookupType("Status").decode(metadata.get("grpc-status-details-bin")[0]);
  expect([code, whole.code, details[1].typeUrl]).toEqual([
    status.INVALID_ARGUMENT,
    status.INVALID_ARGUMENT,
    "type.googleapis.com/google.rpc.BadRequest",
  ]);
  expect(root.lookupType("BadRequest").decode(details[1].value).fieldViolations).toMatchObject([
    { field: "goal.replicas" },
  ]);
});

test("a caller that is removed is shut out at once, and out of its streams soon; a damaged file lets nobody in", async () => {
  const [api, { accessFile }] = [deployment.caller("leaver", "view"), deployment.control];
  const stream = api.operations.readAudit({ follow: true })[Symbol.asyncIterator]();
  await stream.next();
  const others = readGrants(accessFile).filter(({ name }) => name !== "leaver");
  writeGrants(accessFile, others);
  expect(await codeOf(api.clusters.listClusters({}))).toBe("UNAUTHENTICATED");
  const drained = async () => {
    while (!(await stream.next()).done);
  };
  expect(await codeOf(drained())).toBe("UNAUTHENTICATED");
  putGrant(accessFile, { name: "typo", role: "view", cluster: ["one"] });
  expect(await codeOf(deployment.admin.clusters.listClusters({}))).toBe("UNAUTHENTICATED");
  writeFileSync(accessFile, JSON.stringify({ version: 1, callers: others }));
  expect(await codeOf(deployment.admin.clusters.listClusters({}))).toBe("none");
});
