// A real orchestrator and the built CLI, against MinIO. The model of a cluster stands in for the hosts.
import { execFileSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { request } from "node:https";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Readable } from "node:stream";
import { buffer } from "node:stream/consumers";
import { promisify } from "node:util";
import { gunzipSync } from "node:zlib";
import { Server, ServerCredentials } from "@grpc/grpc-js";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { Bucket } from "../../lib/backup/bucket.js";
import { storeBackup } from "../../lib/backup/store-backup.js";
import * as codecs from "../../lib/contracts/codecs.js";
import { sha256 } from "../../lib/digest.js";
import { badInput, failed } from "../../lib/errors.js";
import { packagePath } from "../../lib/package-path.js";
import { downloadSnapshot, readControlPlane, readRegistryAuthority } from "../../lib/service/calls.js";
import { answerCalls, answerDownloads } from "../../lib/service/link-calls.js";
import { addService } from "../../services/orchestrator/api/add-service.js";
import { Journal } from "../../services/orchestrator/engine/journal/journal.js";
import { eventually, SLIPWAY, startProcess, temporaryFolder } from "../service/cli/slipway-process.js";
import { clusterfile, modelledCluster } from "../service/orchestrator/modelled-cluster.js";
import { auditOf } from "../support/deployment.js";
import { realAge } from "../support/real-age.js";
import { ACCESS_KEY, realS3 } from "../support/real-s3.js";
import { at } from "../unit/services/orchestrator/plan/model-cluster.js";

const MIB = 1024 * 1024;
const KEY_IN_ENV = { AWS_ACCESS_KEY_ID: ACCESS_KEY.accessKeyId, AWS_SECRET_ACCESS_KEY: ACCESS_KEY.secretAccessKey };

let folder: string;
let s3: Awaited<ReturnType<typeof realS3>>;
let age: Awaited<ReturnType<typeof realAge>>;
beforeAll(async () => {
  folder = mkdtempSync(join(tmpdir(), "slipway-s3-"));
  [s3, age] = await Promise.all([realS3(folder), realAge(folder)]);
});
afterAll(() => s3.stop().finally(() => rmSync(folder, { recursive: true })));

const problemOf = (call) => call.then(expect.unreachable, (error) => error.problems[0]);
const withChecksums = (...urls) => urls.flatMap((url) => [url, `${url}.sha256`]).sort();

function fileWith(backups) {
  const document = JSON.parse(clusterfile().text);
  document.spec.backups = {
    ...{ every: "1h", recipients: [age.recipient], endpoint: s3.endpoint, ca: s3.ca.certificate },
    ...{ accessKeyIdEnv: "AWS_ACCESS_KEY_ID", secretAccessKeyEnv: "AWS_SECRET_ACCESS_KEY" },
    ...backups,
  };
  return { name: "Clusterfile", text: JSON.stringify(document), local: { env: KEY_IN_ENV } };
}

/** The cluster `c`, whose spec.backups names the folder `fleet` of a new bucket. */
async function clusterWithBackups(bucket, backups = {}, mode = "embedded") {
  await s3.createBucket(bucket);
  const { context, api, model } = await modelledCluster(mode);
  const etcd = { snapshot: randomBytes(1000), beforeItsEnd: async () => undefined };
  answerCalls(context, readControlPlane, async () => ({ files: { "/etc/kubernetes/pki/ca.key": "the CA's key" } }));
  answerCalls(context, readRegistryAuthority, async () => ({ certificate: "certificate", key: "key" }));
  answerDownloads(context, downloadSnapshot, async function* () {
    const size = Buffer.alloc(8);
    size.writeBigUInt64BE(BigInt(etcd.snapshot.length));
    yield size;
    for (let from = 0; from < etcd.snapshot.length - 1; from += MIB)
      yield etcd.snapshot.subarray(0, -1).subarray(from, from + MIB);
    await etcd.beforeItsEnd();
    yield etcd.snapshot.subarray(-1);
  });
  const apply = async (more = {}) => {
    const file = fileWith({ to: `s3://${bucket}/fleet`, ...backups, ...more });
    const { id, plan: shown } = (await api.clusters.apply({ clusterfile: file })).operation;
    for await (const _event of api.operations.watchOperation({ id }));
    return shown;
  };
  // The model is installed first, since a server begins its first backup as soon as the file is on record.
  const { id } = (await api.clusters.apply({ clusterfile: clusterfile() })).operation;
  for await (const _event of api.operations.watchOperation({ id }));
  const { plan } = await Journal.load(context, id);
  model.recipe = await context.vault.get(codecs.recipeCodec, plan.recipeRef);
  model.run({ plan, hostsToRecord: (await context.vault.get(codecs.clusterSpecCodec, plan.specRef)).hosts });
  // A real master has the registry's CA, without which no backup is taken.
  const { certificates } = model.observeHost(at(1)).facts;
  model.machine(at(1)).facts = { certificates: [...certificates, { ...certificates[0], name: "registry-ca" }] };
  const shownPlan = await apply();
  const warnings = async () =>
    (await api.clusters.getCluster({})).problems.filter(({ code }) => code.startsWith("BACKUP_"));
  return {
    context,
    api,
    model,
    etcd,
    apply,
    shownPlan,
    warnings,
    send: (fields = {}) => api.clusters.sendBackup(fields),
  };
}

/** Passes requests on to MinIO, unless `answer` answers one itself. `alter` may change the body of an answer. */
async function relay() {
  const control = { answer: (_request, _response) => false, alter: (_request, body) => body };
  const server = createServer((incoming, response) => {
    if (control.answer(incoming, response)) return void incoming.resume();
    const { method, url: path, headers } = incoming;
    const target = { host: "127.0.0.1", port: s3.port, servername: "localhost", ca: s3.ca.certificate, agent: false };
    const passOn = async (answer) =>
      response.writeHead(answer.statusCode, answer.headers).end(control.alter(incoming, await buffer(answer)));
    incoming.pipe(request({ ...target, method, path, headers }, passOn));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void server.close());
  return Object.assign(control, { endpoint: `http://127.0.0.1:${server.address().port}` });
}

test("a server sends a backup unasked, which age opens; no answer has the secret, and forget keeps the bucket", async () => {
  const { context, api, etcd, shownPlan } = await clusterWithBackups("scheduled", {}, "server");
  const { lastBackupAt } = await eventually(async () => {
    const [summary] = (await api.clusters.listClusters({})).clusters;
    expect(summary).toMatchObject({ lastBackupAt: expect.stringMatching(/Z$/), backupEverySeconds: 3600 });
    return summary;
  });
  const listed = await api.clusters.listBackups({});
  const [{ url }] = listed.backups;
  const stored = await s3.get(url);
  expect(listed.backups).toMatchObject([
    { cluster: "c", createdAt: lastBackupAt, series: listed.series, sizeBytes: stored.length, checked: true },
  ]);
  expect(String(await s3.get(`${url}.sha256`))).toBe(`${sha256(stored)}  ${url.split("/").at(-1)}\n`);
  writeFileSync(join(folder, "fetched"), stored);
  expect(gunzipSync(age.decrypt(join(folder, "fetched"))).includes(etcd.snapshot)).toBe(true);

  expect(shownPlan.differences).toContainEqual(expect.objectContaining({ subject: "spec.backups.recipients" }));
  const [exported, audit] = [await api.clusters.getClusterfile({}), await auditOf(api)];
  expect(exported.secrets).toEqual(["BACKUPS_ACCESS_KEY_ID", "BACKUPS_SECRET_ACCESS_KEY"]);
  expect(JSON.stringify([shownPlan, exported, audit, listed])).not.toContain(ACCESS_KEY.secretAccessKey);
  await eventually(async () =>
    expect(await auditOf(api)).toContainEqual(expect.objectContaining({ type: "backup-sent", target: url })),
  );

  await api.clusters.forgetCluster({});
  expect([await context.records.backups.list(), s3.objectsIn("scheduled")]).toEqual([[], withChecksums(url)]);
});

test("retention deletes only old backups of its own series, and a reinstall begins another", async () => {
  const { send, model, api } = await clusterWithBackups("shared", { keep: 2 });
  const { url: first, clusterId, series } = (await send()).backup;
  const named = (path, day, id = clusterId, of = series) =>
    `s3://shared/${path}/202001${day}T000000.000Z-${id}-${of}.tar.gz.age`;
  const [old, neverChecked] = [named("fleet/c", 10), named("fleet/c", 11)];
  const others = [
    ...[named("fleet/c", 12, "namesake"), named("fleet/c", 13, clusterId, "c0ffee00")],
    ...[named("fleet/c", 14, clusterId, "manual"), named("fleet/c/c", 15), named("fleet/c2", 16)],
  ];
  for (const url of [...withChecksums(old, ...others), neverChecked]) await s3.put(url, "an earlier backup");

  // Backups in a burst take turns, and all stay although they are more than `keep`.
  const [second, third] = await Promise.all([send(), send()]);
  expect([...second.deleted, ...third.deleted]).toEqual([old, neverChecked]);
  expect(s3.objectsIn("shared")).toEqual(withChecksums(first, second.backup.url, third.backup.url, ...others));

  const observe = model.observeCluster.bind(model);
  model.observeCluster = () => ({ ...observe(), installedAt: Date.now() });
  expect((await send()).backup.series).not.toBe(series);

  const download = (url) => problemOf(api.clusters.downloadBackup({ url })[Symbol.asyncIterator]().next());
  for (const url of others.slice(3)) expect(await download(url)).toMatchObject({ code: "BACKUP_NOT_FOUND" });
  const stranger = await realAge(folder, "stranger.txt");
  for (const fields of [{ to: "s3://shared/elsewhere" }, { recipients: [age.recipient, stranger.recipient] }])
    expect(await problemOf(send(fields))).toMatchObject({ code: "OTHER_BACKUP_PLACE" });

  // This plan shows no difference between files, so an older file must not end the backups.
  const { id } = (await api.clusters.renewCertificates({ clusterfile: clusterfile() })).operation;
  for await (const _event of api.operations.watchOperation({ id }));
  expect(await api.clusters.listBackups({})).toMatchObject({ to: "s3://shared/fleet" });
});

test("an upload that breaks off is reported, costs no earlier backup, and leaves no parts", async () => {
  const { send, etcd, warnings, api } = await clusterWithBackups("outage", { keep: 1 });
  const { url: good } = (await send()).backup;
  const leaving = new AbortController();
  etcd.beforeItsEnd = () => new Promise(() => leaving.abort());
  await expect(api.clusters.sendBackup({}, leaving.signal)).rejects.toThrow();
  await eventually(() => expect(s3.unfinishedUploads()).toEqual([]));
  expect(await warnings()).toEqual([]);

  etcd.beforeItsEnd = () => Promise.reject(failed({ code: "ETCD_FAILED", message: "the member went away" }));
  expect(await problemOf(send())).toMatchObject({ message: "the member went away" });
  expect(s3.unfinishedUploads()).toEqual([]);

  etcd.beforeItsEnd = () => s3.stop();
  expect(await problemOf(send())).toMatchObject({ code: "BUCKET_UNREACHABLE" });
  expect(await warnings()).toMatchObject([
    { code: "BACKUP_FAILED", severity: "warning", message: expect.stringContaining("ECONNREFUSED") },
  ]);
  expect((await auditOf(api)).filter(({ type }) => type === "backup-failed")).toHaveLength(2);
  expect([s3.objectsIn("outage"), s3.unfinishedUploads().length]).toEqual([withChecksums(good), 1]);

  await s3.start();
  Object.assign(etcd, { snapshot: randomBytes(17 * MIB), beforeItsEnd: async () => undefined });
  const { backup, deleted } = await send();
  expect([deleted, s3.objectsIn("outage"), s3.unfinishedUploads()]).toEqual([[good], withChecksums(backup.url), []]);
  expect([(await s3.get(backup.url)).length > 17 * MIB, await warnings()]).toEqual([true, []]);
});

test("storage that damages, redirects or refuses is told apart, and never costs the last good backup", async () => {
  const front = await relay();
  const { send, apply, warnings } = await clusterWithBackups("faulty", { keep: 1, endpoint: front.endpoint });
  const { url: good } = (await send()).backup;
  const expectFailure = async (code, words) => {
    expect(await problemOf(send())).toMatchObject({ code, message: expect.stringContaining(words) });
    expect([s3.objectsIn("faulty"), s3.unfinishedUploads()]).toEqual([withChecksums(good), []]);
  };
  front.alter = ({ method }, body) =>
    method === "GET" ? body.map((byte, index) => (index === 500 ? ~byte : byte)) : body;
  await expectFailure("BACKUP_NOT_INTACT", "is not intact");
  front.alter = (_request, body) => body;
  front.answer = ({ method, url }, response) =>
    method === "POST" && url.includes("uploadId") && response.end("<Error><Code>InvalidPart</Code></Error>");
  await expectFailure("BUCKET_REFUSED", "InvalidPart");
  front.answer = ({ method, url }, response) =>
    method === "GET" && response.writeHead(307, { location: `${s3.endpoint}${url}` }).end("a page of another service");
  await expectFailure("BUCKET_REFUSED", ": HTTP 307");

  front.answer = ({ method }, response) =>
    method === "DELETE" && response.writeHead(403).end("<Error><Code>AccessDenied</Code></Error>");
  const { backup, warnings: shown } = await send();
  expect([shown, await warnings()]).toMatchObject([[{ code: "BACKUP_NOT_PRUNED" }], [{ code: "BACKUP_NOT_PRUNED" }]]);
  expect(s3.objectsIn("faulty")).toEqual(withChecksums(good, backup.url));

  for (const [settings, words] of [
    [{ ca: undefined }, "certificate"],
    [{ secretAccessKeyEnv: undefined, secretAccessKey: "mistyped" }, "SignatureDoesNotMatch"],
    [{ to: "s3://missing" }, "NoSuchBucket"],
  ]) {
    await apply({ endpoint: s3.endpoint, ...settings });
    expect((await problemOf(send())).message).toContain(words);
  }
});

function cliWith(home, env) {
  const unset = Object.keys(process.env).flatMap((name) => (name.startsWith("AWS_") ? [[name, undefined]] : []));
  const start = (...args) => startProcess(home, [...SLIPWAY, ...args], { ...Object.fromEntries(unset), ...env });
  const run = (...args) => start(...args).ended;
  const json = async (...args) => {
    const { code, stdout, stderr } = await run(...args, "--json");
    expect(code, stderr).toBe(0);
    return JSON.parse(stdout);
  };
  return { start, run, json };
}

test("the CLI sends, lists and verifies through a server with no access key, and by itself with one", async () => {
  const { context, etcd } = await clusterWithBackups("by-hand");
  const [home, server] = [temporaryFolder(), { SLIPWAY_SERVER: `unix:${join(context.settings.home, "api.sock")}` }];
  const [job, person] = [cliWith(home, server), cliWith(home, { ...server, ...KEY_IN_ENV })];
  const [to, identity] = ["s3://by-hand/fleet", ["--identity", age.identity]];
  const scheduled = await job.json("backup");
  expect(await job.json("backup", "verify", to, ...identity)).toMatchObject({
    file: scheduled.url,
    clusterId: scheduled.clusterId,
  });

  const own = ["--endpoint", s3.endpoint, "--ca-file", s3.ca.certFile];
  const manual = await person.json("backup", "--to", to, "--recipient", age.recipient, ...own);
  expect(manual).toMatchObject({ series: "manual", clusterId: scheduled.clusterId, checked: true });
  expect(s3.objectsIn("by-hand")).toEqual(withChecksums(scheduled.url, manual.url));
  const { stdout } = await job.run("backup", "list");
  expect(stdout).toMatch(new RegExp(`manual .* yes +${manual.url}\n.*\\(current\\) .* ${scheduled.url}\n$`));
  const undecided = await person.run("backup", "verify", to, ...identity, ...own);
  expect(undecided).toMatchObject({ code: 2, stderr: expect.stringContaining(`${manual.url}, ${scheduled.url}`) });
  const keyless = await job.run("backup", "list", "--from", to, ...own);
  expect(keyless).toMatchObject({ code: 2, stderr: expect.stringContaining("export AWS_ACCESS_KEY_ID") });

  etcd.beforeItsEnd = () => new Promise(() => undefined);
  const stalled = person.start("backup", "--to", to, "--recipient", age.recipient, ...own);
  await eventually(() => expect(s3.unfinishedUploads()).toHaveLength(1));
  stalled.pressCtrlC();
  expect([(await stalled.ended).stderr, s3.unfinishedUploads()]).toEqual([expect.stringContaining("SIGINT"), []]);
});

test("a cancel that comes while the storage opens the upload leaves no upload open", async () => {
  await s3.createBucket("early-cancel");
  const [storage, cancel] = [await relay(), new AbortController()];
  storage.alter = (_request, body) => {
    cancel.abort();
    return body;
  };
  const { signal } = cancel;
  const bucket = new Bucket({ ...ACCESS_KEY, endpoint: storage.endpoint, region: "us-east-1" }, "early-cancel", signal);
  const backup = { cluster: "c", clusterId: "id", series: "manual", folder: "", content: Readable.from([]), signal };
  await expect(storeBackup(bucket, backup)).rejects.toThrow("aborted");
  expect(s3.unfinishedUploads()).toEqual([]);
});

test("with nothing but the Clusterfile and the key, restore uploads the newest checked backup, decrypted", async () => {
  const [home, uploaded, server] = [temporaryFolder(), [], new Server()];
  addService(server, "ClusterService", () => ({
    async uploadBackup(pieces) {
      for await (const { chunk } of pieces) uploaded.push(chunk);
      throw badInput({ code: "RECEIVED", message: "the upload arrived" });
    },
  }));
  const port = await promisify(server.bindAsync.bind(server))("127.0.0.1:0", ServerCredentials.createInsecure());
  onTestFinished(() => server.forceShutdown());
  const [plain, file] = [packagePath("test/fixtures/formats/v1/backup.tar.gz"), join(home, "Clusterfile")];
  const named = (day) => `s3://lost-home/c/202001${day}T000000.000Z-id-c0ffee00.tar.gz.age`;
  await s3.createBucket("lost-home");
  for (const url of [...withChecksums(named(10), named(11)), named(12)]) await s3.put(url, "another backup");
  await s3.put(named(11), execFileSync(age.age, ["-r", age.recipient, plain]));
  // A fleet's files share their spec.backups through a base file.
  const {
    spec: { backups, ...own },
    ...document
  } = JSON.parse(fileWith({ to: "s3://lost-home" }).text);
  writeFileSync(join(home, "base.yaml"), JSON.stringify({ kind: "Cluster", spec: { backups } }));
  writeFileSync(file, JSON.stringify({ ...document, spec: { ...own, extends: ["base.yaml"] } }));

  const { run, json } = cliWith(home, { ...KEY_IN_ENV, SLIPWAY_SERVER: `127.0.0.1:${port}` });
  expect((await json("backup", "list", "-f", file)).map(({ checked }) => checked)).toEqual([false, true, true]);
  const { stderr } = await run("restore", "--from", "s3://lost-home", "--identity", age.identity, "-f", file);
  expect(stderr).toMatch(new RegExp(`Reading ${named(11)}\n.*the upload arrived`, "s"));
  expect(Buffer.concat(uploaded).equals(readFileSync(plain))).toBe(true);
});
