import { execFileSync } from "node:child_process";
import {
  appendFileSync,
  cpSync,
  existsSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  rmSync,
  statSync,
  truncateSync,
  writeFileSync,
} from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { withOwnBus } from "../../../cli/server/own-bus.js";
import { loadSettings } from "../../../lib/config/settings.js";
import { sha256 } from "../../../lib/digest.js";
import { packagePath } from "../../../lib/package-path.js";
import { mayMount, temporaryDisk } from "../../support/filling-disk.js";
import { run, SLIPWAY, start, temporaryFolder } from "../cli/slipway-process.js";

const stream = (name, file) => `nats/store/jetstream/$G/streams/${name}/${file}`;
const RECORDS = stream("KV_slipway-records", "msgs/1.blk");
const whole = mkdtempSync(join(tmpdir(), "slipway-whole-home-"));

// A home with what a real install stored.
beforeAll(() => {
  const env = { ...process.env, SLIPWAY_HOME: whole, SLIPWAY_STATE_PASSPHRASE: "format version one" };
  const slipway = (...args) => execFileSync(SLIPWAY[0], [SLIPWAY[1], ...args], { env });
  cpSync(packagePath("test/fixtures/formats/v1/images"), join(whole, "images"), { recursive: true });
  slipway("state", "restore", "--from", packagePath("test/fixtures/formats/v1/slipway.state"));
});
afterAll(() => rmSync(whole, { recursive: true }));

function copyOfHome(home = temporaryFolder()) {
  cpSync(whole, home, { recursive: true });
  return home;
}

/** As an earlier release or a crash leaves it: with no current list of its files. */
function unlisted(home) {
  rmSync(join(home, "inventory.json"), { force: true });
  return home;
}

const cutInHalf = (file) => truncateSync(file, Math.floor(statSync(file).size / 2));
const DAMAGES = { "cut in half": cutInHalf, emptied: (file) => truncateSync(file, 0), removed: (file) => rmSync(file) };
const filesIn = (home, ...folders) =>
  folders.flatMap((folder) =>
    readdirSync(join(home, folder), { recursive: true })
      .map((path) => join(folder, path))
      .filter((path) => statSync(join(home, path)).isFile()),
  );
const contentsOf = (home, folders = ["nats/store", "keys", "images"]) =>
  filesIn(home, ...folders).map((path) => `${path} ${sha256(readFileSync(join(home, path)))}`);

/** Opens the home as every command does, and gives the problems that stopped it. */
const problemsOpening = (home) =>
  withOwnBus(
    loadSettings({ home }),
    () => undefined,
    async () => [],
  ).catch((error) => error.problems);

test("every lasting file of the store, and every key, is named when it is damaged or missing, and nothing is changed", async () => {
  const lasting = filesIn(whole, "nats/store").filter((path) => /records|secrets|JOURNAL|AUDIT/.test(path));
  expect(lasting).toContain(RECORDS);
  const flipped = (file) =>
    writeFileSync(
      file,
      readFileSync(file).map((byte, index) => (index === 9 ? ~byte : byte)),
    );
  const cases = [
    ...lasting.flatMap((path) => Object.entries({ ...DAMAGES, flipped }).map((damage) => [path, ...damage])),
    ...filesIn(whole, "keys").map((path) => [path, "removed", DAMAGES.removed]),
  ];
  for (const [path, title, damage] of cases) {
    const home = copyOfHome();
    damage(join(home, path));
    const before = contentsOf(home);
    expect(await problemsOpening(home), `${path} ${title}`).toMatchObject([
      { file: join(home, path), next: expect.stringContaining("state restore") },
    ]);
    expect(contentsOf(home)).toEqual(before);
  }
});

test("so are the store's files in a home that an earlier release or a crash left", async () => {
  for (const path of [RECORDS, stream("SLIPWAY_JOURNAL", "msgs/1.blk"), stream("KV_slipway-secrets", "meta.inf")]) {
    for (const [title, damage] of Object.entries(DAMAGES)) {
      const home = unlisted(copyOfHome());
      damage(join(home, path));
      const [problem] = await problemsOpening(home);
      expect(problem?.file && join(home, path).startsWith(problem.file), `${path} ${title}`).toBe(true);
    }
  }
});

test("a last write that a power cut tore is no damage", async () => {
  const home = unlisted(copyOfHome());
  appendFileSync(join(home, RECORDS), readFileSync(join(home, RECORDS)).subarray(0, 35));
  expect(await run(home, "op", "list")).toMatchObject({ code: 0, stdout: expect.stringContaining("succeeded") });
});

test("a records file cut in half stops a command, and the home works again once the file is put back", async () => {
  const home = copyOfHome();
  cutInHalf(join(home, RECORDS));
  expect(await run(home, "op", "list")).toMatchObject({
    code: 1,
    stderr: expect.stringContaining(join(home, RECORDS)),
  });
  cpSync(join(whole, RECORDS), join(home, RECORDS));
  expect(await run(home, "op", "list")).toMatchObject({ code: 0, stdout: expect.stringContaining("succeeded") });
});

test("a missing key is never replaced, until state salvage drops what it sealed", async () => {
  const home = unlisted(copyOfHome());
  const key = join(home, "keys/default.json");
  rmSync(key);
  expect(await run(home, "op", "list")).toMatchObject({ code: 1, stderr: expect.stringContaining(`${key}: `) });
  expect(existsSync(key)).toBe(false);

  cutInHalf(join(home, stream("SLIPWAY_AUDIT", "msgs/1.blk")));
  const before = contentsOf(home, ["nats/store"]);
  const { copy, droppedClusters } = JSON.parse((await run(home, "state", "salvage", "--json")).stdout);
  expect([droppedClusters, contentsOf(copy, ["nats/store"])]).toEqual([["lab"], before]);
  expect(await run(home, "image", "ls")).toMatchObject({ code: 0, stdout: expect.stringContaining("greeting:v1") });
});

test("an empty store.json is named, and removing it, as the error advises, keeps the images", async () => {
  const home = copyOfHome();
  const file = join(home, "images/store.json");
  truncateSync(file, 0);
  expect(await run(home, "image", "ls")).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(new RegExp(`${file}: .*\n.*remove it`)),
  });
  expect(readFileSync(file, "utf8")).toBe("");
  rmSync(file);
  expect(await run(home, "image", "save", "greeting:v1", "--to", join(home, "saved.tar"))).toMatchObject({ code: 0 });
});

test.skipIf(!mayMount)(
  "a full disk is named, both under a running server and at the start, and nothing is lost",
  async () => {
    const disk = temporaryDisk("16m");
    const home = copyOfHome(join(disk, "home"));
    const server = start(home, "serve", "all", "--listen", "127.0.0.1:0");
    await server.prints('"msg":"ready"');
    expect(() => writeFileSync(join(disk, "filler"), Buffer.alloc(16 * 1024 * 1024))).toThrow("ENOSPC");

    const named = {
      code: 1,
      stderr: expect.stringMatching(new RegExp(`${home}: there is no space left.*\n.*free some`)),
    };
    expect(await server.ended).toMatchObject(named);
    expect(await run(home, "op", "list")).toMatchObject(named);
    rmSync(join(disk, "filler"));
    expect(await run(home, "op", "list")).toMatchObject({ code: 0, stdout: expect.stringContaining("succeeded") });
  },
);

test("credentials does not replace a lost key, of which an agent's folder has the last copy", async () => {
  const [home, to] = [temporaryFolder(), temporaryFolder()];
  expect(await run(home, "credentials", "--to", to, "--control", "localhost", "--nats", "localhost")).toMatchObject({
    code: 0,
  });
  const [lost, copy] = [join(to, "control/default.json"), join(to, "agent-default/default.json")];
  const key = readFileSync(copy, "utf8");
  rmSync(lost);
  expect(await run(home, "credentials", "--to", to)).toMatchObject({ code: 1, stderr: expect.stringContaining(lost) });
  expect(readFileSync(copy, "utf8")).toBe(key);
});
