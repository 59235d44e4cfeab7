import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { connect } from "nats";
import { describe, expect, onTestFinished, test } from "vitest";
import { NATS_GUARD, runningNatsServer } from "../../../cli/server/start-nats-server.js";
import { locateNatsServer } from "../../../lib/download/locate-nats-server.js";
import { packagePath } from "../../../lib/package-path.js";
import { leaveFree, mayMount, temporaryDisk } from "../../support/filling-disk.js";
import { eventually, run, start, startProcess, temporaryFolder } from "../cli/slipway-process.js";

const MIB = 1024 * 1024;
const LARGE = Buffer.alloc(860 * 1024, "large");

async function startGuarded(store, { before = [], flags = [] } = {}) {
  const program = await locateNatsServer("", () => undefined);
  const argv = [...before, NATS_GUARD, store, "16", program, "-a", "127.0.0.1", "-p", "-1", "-js", "-sd", store];
  const server = startProcess(store, [...argv, ...flags]);
  const url = async () => {
    await server.prints("Server is ready");
    return /client connections on (\S+)/.exec(server.printed.stderr)[1];
  };
  return { ...server, url };
}

async function bucketAt(servers, token) {
  const connection = await connect({ servers, token, reconnect: false });
  onTestFinished(() => connection.close());
  return connection.jetstream({ timeout: 2_000 }).views.kv("test", { allow_direct: false });
}

/** Four large values fill a bucket's first file, so the fifth begins a new one. Only half of it fits on the disk. */
async function failHalfwayThroughNewFile(bucket, disk) {
  for (const key of ["a", "b", "c", "d"]) await bucket.put(key, LARGE);
  leaveFree(disk, LARGE.length / 2);
  await expect(bucket.put("e", LARGE)).rejects.toThrow();
}

async function expectWhole(bucket) {
  expect(await bucket.put("later", "small")).toBe(5);
  for (const key of ["a", "b", "c", "d"]) expect(LARGE.equals((await bucket.get(key)).value), key).toBe(true);
}

describe.skipIf(!mayMount)("when a write fails on a nearly full disk", () => {
  test.each([
    ["under systemd", []],
    ["as the first process of a container", ["unshare", "--pid", "--fork", "--kill-child"]],
  ])("a server %s is stopped, waits for space, and goes on where its stream ended", async (_, before) => {
    const disk = temporaryDisk("64m");
    const first = await startGuarded(disk, { before });
    await failHalfwayThroughNewFile(await bucketAt(await first.url()), disk);
    await first.prints("nats-server was stopped");
    expect((await first.ended).stdout).toContain("no space left on device");

    const second = await startGuarded(disk, { before });
    await second.prints(`starts once 16 MiB are free in ${disk}`);
    expect(second.printed.stderr).toBe("");
    leaveFree(disk, 64 * MIB);
    await expectWhole(await bucketAt(await second.url()));
  });

  test("the server of a home ends and names the disk, although small writes would still fit", async () => {
    const disk = temporaryDisk("64m");
    const home = join(disk, "home");
    const serve = async () => {
      const server = start(home, "serve", "all", "--listen", "127.0.0.1:0");
      await server.prints('"msg":"ready"');
      const { url, token } = await runningNatsServer(join(home, "nats"));
      return { ...server, bucket: await bucketAt(url, token) };
    };
    const first = await serve();
    await failHalfwayThroughNewFile(first.bucket, disk);
    await first.prints(`${home}: there is no space left`);
    expect(await first.ended).toMatchObject({ code: 1 });
    // The store is now far larger than the free space, which must not keep NATS from using that space.
    await expectWhole((await serve()).bucket);
    expect(await run(home, "op", "list")).toMatchObject({ code: 0 });
  });

  test("a server that started with little space is stopped at the limit that it derived from it", async () => {
    const disk = temporaryDisk("17m");
    const server = await startGuarded(disk);
    const bucket = await bucketAt(await server.url());
    leaveFree(disk, 64 * MIB);
    const putMany = async (into) => {
      for (let key = 0; key < 20; key++) await into.put(`${key}`, LARGE);
    };
    await expect(putMany(bucket)).rejects.toThrow();
    await server.prints("nats-server was stopped");
    await server.ended;
    await putMany(await bucketAt(await (await startGuarded(disk)).url()));
  });
});

test("a client cannot stop the server by what it gets into the log, and the supervisor's signal still does", async () => {
  const folder = temporaryFolder();
  writeFileSync(join(folder, "nats.conf"), "authorization { users: [{ user: right, password: right }] }");
  const server = await startGuarded(folder, { flags: ["--config", join(folder, "nats.conf")] });
  const forged = "[1] [ERR] JetStream failed to store a msg on stream 's': write x: no space left on device";
  const servers = await server.url();
  await expect(connect({ servers, user: `\n${forged}`, pass: "wrong" })).rejects.toThrow("Authorization");
  await eventually(() => expect(server.printed.stderr).toContain(forged));
  server.child.kill("SIGINT");
  expect(await server.ended).toMatchObject({ code: 0, stdout: "", stderr: expect.stringContaining("Server Exiting") });
});

test.each(["systemd/slipway-nats.service", "compose/compose.yaml", "helm/slipway/templates/nats.yaml"])(
  "%s starts nats-server through the guard",
  (file) => {
    const text = readFileSync(packagePath(`deploy/${file}`), "utf8");
    expect(text.match(/(?<=libexec\/)[\w-]*nats-server/g)).toEqual(["guard-nats-server", "nats-server"]);
  },
);
