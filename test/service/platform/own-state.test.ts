import { cpSync, readFileSync, truncateSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { withOwnBus } from "../../../cli/server/own-bus.js";
import { publishAudit } from "../../../lib/bus/audit.js";
import { openRecords } from "../../../lib/bus/records.js";
import { Vault } from "../../../lib/bus/vault.js";
import { loadSettings } from "../../../lib/config/settings.js";
import { adminKubeconfigCodec } from "../../../lib/contracts/codecs.js";
import { Keyring } from "../../../lib/secrets/keyring.js";
import { run, SLIPWAY, start, startProcess, temporaryFolder } from "../cli/slipway-process.js";

const SECRET = { text: "marked-secret ".repeat(50_000) };
const inHome = (home, work) =>
  withOwnBus(
    loadSettings({ home }),
    () => undefined,
    (bus) =>
      work({ bus, vault: new Vault(bus.buckets.secrets, new Keyring(join(home, "keys"))), records: openRecords(bus) }),
  );
const state = (home, passphrase, ...args) =>
  startProcess(home, [...SLIPWAY, "state", ...args], { SLIPWAY_STATE_PASSPHRASE: passphrase }).ended;
const keyIds = (home) => JSON.parse(readFileSync(join(home, "keys/default.json"), "utf8")).keys.map(({ id }) => id);

test("after a rotation under a running server, only the new key opens what was stored", async () => {
  const [home, stale] = [temporaryFolder(), temporaryFolder()];
  await start(home, "serve", "all", "--listen", "127.0.0.1:0").prints('"msg":"ready"');
  // Under a lease and then on record, as an operation stores it, so that no sweep erases it.
  const store = (name, value, keysFolder = join(home, "keys")) =>
    inHome(home, async ({ bus, records }) => {
      await records.leases.put(name, {});
      const specRef = await new Vault(bus.buckets.secrets, new Keyring(keysFolder)).put(
        "default",
        adminKubeconfigCodec,
        value,
      );
      await records.clusters.put(name, { name, specRef });
      await records.leases.delete(name);
      return specRef;
    });
  const reference = await store("first", SECRET);
  const [old] = keyIds(home);
  cpSync(join(home, "keys"), stale, { recursive: true });
  const running = new Keyring(join(home, "keys"));
  const sealed = running.seal("default", Buffer.of(1));

  const said = async (step) => (await state(home, "", "rotate-keys", "--step", step)).stdout;
  for (const early of ["retire", "use"]) expect(await said(early)).toContain("changed no key");
  expect([await said("add"), await said("add")]).toEqual([
    expect.stringContaining("then run --step use"),
    expect.stringContaining("changed no key"),
  ]);
  expect(keyIds(home)).toEqual([old, expect.any(String)]);
  expect(running.isSealedWithCurrentKey("default", sealed)).toBe(true);
  expect(JSON.parse((await state(home, "", "rotate-keys", "--json")).stdout)).toMatchObject({ resealed: 2 });
  expect([keyIds(home).length, keyIds(home).includes(old), running.isSealedWithCurrentKey("default", sealed)]).toEqual([
    1,
    false,
    false,
  ]);
  await inHome(home, async ({ bus, vault }) => {
    expect(await vault.get(adminKubeconfigCodec, reference)).toMatchObject(SECRET);
    await expect(
      new Vault(bus.buckets.secrets, new Keyring(stale)).get(adminKubeconfigCodec, reference),
    ).rejects.toThrow("under a key that");
  });

  const late = await store("late", { text: "late" }, stale);
  expect(await state(home, "twelve or more", "save", "--to", join(stale, "state"))).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("step retire"),
  });
  await state(home, "", "rotate-keys", "--step", "retire");
  expect(await inHome(home, ({ vault }) => vault.get(adminKubeconfigCodec, late))).toMatchObject({ text: "late" });
});

test("the state goes into an empty NATS whole, or not at all", async () => {
  const [home, fresh, passphrase] = [temporaryFolder(), temporaryFolder(), "twelve or more"];
  const [file, cut] = [join(home, "state"), join(home, "cut")];
  const reference = await inHome(home, async ({ vault, records }) => {
    const specRef = await vault.put("default", adminKubeconfigCodec, SECRET);
    await records.clusters.put("harbour", { name: "harbour", pool: "default", specRef });
    await records.installation.put("this", { id: "earlier" });
    return specRef;
  });
  await run(home, "access", "add", "ci", "--role", "view");
  expect(await state(home, "short", "save", "--to", file)).toMatchObject({ code: 2 });
  expect(await state(home, passphrase, "save", "--to", file)).toMatchObject({ code: 0 });
  writeFileSync(cut, readFileSync(file));
  truncateSync(cut, readFileSync(file).length - 1);

  expect(await state(home, passphrase, "restore", "--from", file)).toMatchObject({
    code: 3,
    stderr: expect.stringContaining("already holds"),
  });
  for (const [given, from] of [
    ["another passphrase", file],
    [passphrase, cut],
  ])
    expect(await state(fresh, given, "restore", "--from", from)).toMatchObject({
      code: 2,
      stderr: expect.stringContaining("passphrase is wrong, or the file is damaged"),
    });
  await inHome(fresh, async ({ bus, records }) => {
    expect(await records.clusters.list()).toEqual([]);
    // As a restore that was killed leaves it.
    await bus.buckets.records.put("restore.unfinished", Buffer.of(1));
    await bus.jetStream.publish("slipway.journal.half", "half");
  });
  expect(await run(fresh, "op", "list")).toMatchObject({ code: 3, stderr: expect.stringContaining("state restore") });

  expect(await state(fresh, passphrase, "restore", "--from", file)).toMatchObject({ code: 0 });
  expect(await run(fresh, "op", "list")).toMatchObject({ code: 0 });
  expect((await run(fresh, "access", "list")).stdout).toMatch(/^ci +view/m);
  await inHome(fresh, async ({ vault, records }) => {
    expect(await vault.get(adminKubeconfigCodec, reference)).toMatchObject(SECRET);
    expect([await records.clusters.list(), await records.installation.list()]).toMatchObject([
      [{ name: "harbour" }],
      [{ earlier: ["earlier"] }],
    ]);
  });
});

test("a restore's marker that a crash has brought back does not let later operations be wiped", async () => {
  const [home, passphrase] = [temporaryFolder(), "twelve or more"];
  const file = join(home, "state");
  await state(home, passphrase, "save", "--to", file);
  await inHome(home, async ({ bus, records }) => {
    await bus.buckets.records.put("restore.unfinished", Buffer.of(1));
    await bus.jetStream.publish("slipway.journal.later", "later");
    const startedAt = new Date(Date.now() + 1000).toISOString();
    await records.operations.put("later", { operation: { id: "later", cluster: "harbour", startedAt } });
  });
  expect(await state(home, passphrase, "restore", "--from", file)).toMatchObject({
    code: 3,
    stderr: expect.stringContaining("already holds"),
  });
});

test("a restore is refused while services run, and repeats no audit event", async () => {
  const [home, passphrase] = [temporaryFolder(), "twelve or more"];
  const file = join(home, "state");
  await inHome(home, ({ bus }) => publishAudit(bus, "refused", { caller: "stranger" }));
  await state(home, passphrase, "save", "--to", file);
  expect(await state(home, passphrase, "restore", "--from", file)).toMatchObject({ code: 0 });
  expect(JSON.parse((await run(home, "audit", "--json")).stdout)).toHaveLength(1);

  await start(home, "serve", "all", "--listen", "127.0.0.1:0").prints('"msg":"ready"');
  expect(await state(home, passphrase, "restore", "--from", file)).toMatchObject({
    code: 3,
    stderr: expect.stringContaining("services are running"),
  });
});
