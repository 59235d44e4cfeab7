import { execFileSync } from "node:child_process";
import { existsSync, readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { Server, ServerCredentials } from "@grpc/grpc-js";
import { expect, onTestFinished, test } from "vitest";
import { badInput } from "../../../lib/errors.js";
import { packagePath } from "../../../lib/package-path.js";
import { quoteAll } from "../../../lib/shell.js";
import { addService } from "../../../services/orchestrator/api/add-service.js";
import { realAge } from "../../support/real-age.js";
import { eventually, run, SLIPWAY, startProcess, temporaryFolder } from "./slipway-process.js";

const EARLIER_FILE = packagePath("test/fixtures/formats/v1/backup.tar.gz");
const BACKUP = readFileSync(EARLIER_FILE);
const PASSPHRASE = "it's a long $passphrase";

/** A server that streams a real backup in two halves, and keeps what is uploaded. */
async function setUp({ file = BACKUP, betweenHalves = async () => undefined } = {}) {
  const [home, folder, uploaded] = [temporaryFolder(), temporaryFolder(), []];
  const server = new Server();
  addService(server, "ClusterService", () => ({
    async *backup() {
      yield { chunk: file.subarray(0, -100) };
      await betweenHalves(folder);
      yield { chunk: file.subarray(-100) };
    },
    async uploadBackup(pieces) {
      for await (const piece of pieces) uploaded.push(piece);
      throw badInput({ code: "RECEIVED", message: "the upload arrived" });
    },
  }));
  const port = await promisify(server.bindAsync.bind(server))("127.0.0.1:0", ServerCredentials.createInsecure());
  onTestFinished(() => server.forceShutdown());
  const [to, passphrase, remote] = [join(folder, "saved"), join(home, "passphrase"), ["--server", `127.0.0.1:${port}`]];
  writeFileSync(passphrase, `${PASSPHRASE}\n`);
  const backup = (...flags) => run(home, "backup", "--to", to, ...remote, ...flags);
  const verify = (...args) => run(home, "backup", "verify", ...args);
  return { ...(await realAge(home)), home, folder, to, passphrase, remote, uploaded, backup, verify };
}

/** Runs a command on a terminal, and types each answer once its question shows. */
async function onTerminal(home, argv, ...dialogue) {
  const { child, prints, ended } = startProcess(home, ["script", "-qec", quoteAll(argv), "/dev/null"]);
  for (const [question, answer] of dialogue) {
    await prints(question);
    child.stdin.write(`${answer}\n`);
  }
  return ended;
}

test("with no choice of encryption, two choices or a bad key, backup exits 2 and writes nothing", async () => {
  const { backup, folder, recipient, identity } = await setUp();
  const secret = /AGE-SECRET-KEY-\w+/.exec(readFileSync(identity, "utf8"))[0];
  const cases = [
    [[], "--recipient AGE-KEY, --passphrase-file FILE or --unencrypted"],
    [["--unencrypted", "--recipient", recipient], "cannot be used with"],
    [["--recipient", secret], "is a private key"],
    [["--passphrase-file", identity], "has more than one line"],
  ];
  for (const [flags, message] of cases) {
    const { code, stderr } = await backup(...flags);
    expect([code, stderr, stderr.includes(secret)]).toEqual([2, expect.stringContaining(message), false]);
  }
  expect(readdirSync(folder)).toEqual([]);
});

test("age opens a backup with either recipient's key, and the partial file is already encrypted", async () => {
  let partial = "";
  const betweenHalves = (folder) =>
    eventually(() => {
      partial = readFileSync(join(folder, readdirSync(folder)[0]), "latin1");
      expect(partial).not.toBe("");
    });
  const { backup, to, home, recipient, decrypt } = await setUp({ betweenHalves });
  const other = await realAge(home, "other.txt");
  const { stdout } = await backup("--recipient", recipient, "--recipient", other.recipient, "--json");
  expect(JSON.parse(stdout)).toMatchObject({ file: to, encrypted: true });
  expect([decrypt(to).equals(BACKUP), other.decrypt(to).equals(BACKUP)]).toEqual([true, true]);
  expect([partial.match(/^-> \w+/gm), statSync(to).mode & 0o777]).toEqual([["-> X25519", "-> X25519"], 0o600]);
});

test("a terminal is asked for a passphrase, and age and verify open the file with it", async () => {
  const { age, home, to, remote, verify, passphrase } = await setUp();
  const dialogue = [
    ["`unencrypted`: ", "passphrase"],
    ["Passphrase: ", PASSPHRASE],
    ["Repeat the passphrase: ", PASSPHRASE],
  ];
  expect(await onTerminal(home, [...SLIPWAY, "backup", "--to", to, ...remote], ...dialogue)).toMatchObject({ code: 0 });
  await onTerminal(home, [age, "--decrypt", "-o", `${to}.clear`, to], ["passphrase", PASSPHRASE]);
  expect(readFileSync(`${to}.clear`).equals(BACKUP)).toBe(true);
  expect(await verify(to, "--passphrase-file", passphrase)).toMatchObject({ code: 0 });
});

test("a stream that is cut off leaves no file", async () => {
  const { backup, to, recipient } = await setUp({ file: BACKUP.subarray(0, -20) });
  expect([(await backup("--recipient", recipient)).code, existsSync(to)]).toEqual([2, false]);
});

test("verify and restore open what age has encrypted, and an earlier backup; no key reaches the server", async () => {
  const { age, home, to, recipient, identity, remote, uploaded, verify } = await setUp();
  execFileSync(age, ["-r", recipient, "-o", to, EARLIER_FILE]);
  const verified = JSON.parse((await verify(to, "--identity", identity, "--json")).stdout);
  expect(verified).toMatchObject({ encrypted: true, files: expect.arrayContaining(["/etc/kubernetes/pki/ca.key"]) });
  expect(JSON.parse((await verify(EARLIER_FILE, "--json")).stdout)).toMatchObject({ encrypted: false });

  const restore = quoteAll([...SLIPWAY, "restore", "--identity", identity, ...remote]);
  const throughPipe = startProcess(home, ["bash", "-c", `${restore} --from <(cat "$0")`, to]);
  expect((await throughPipe.ended).stderr).toContain("the upload arrived");
  expect(Buffer.concat(uploaded.map(({ chunk }) => chunk)).equals(BACKUP)).toBe(true);
  expect(uploaded.flatMap(({ identities }) => identities)).toEqual([]);
});

test("validate refuses a snapshot folder with no choice of encryption", async () => {
  const { home, to, recipient } = await setUp();
  const validate = async (more) => {
    const snapshots = { every: "1h", folder: "/srv/snapshots", ...more };
    const spec = {
      image: "kubernetes:v1",
      ssh: { pk: "key" },
      hosts: [{ ips: ["192.0.2.1"], roles: ["master"] }],
      snapshots,
    };
    writeFileSync(to, JSON.stringify({ apiVersion: "sealer.io/v2", kind: "Cluster", metadata: { name: "c" }, spec }));
    return (await run(home, "validate", "-f", to)).code;
  };
  expect([await validate({}), await validate({ recipients: [recipient] })]).toEqual([2, 0]);
});

test("no key, a wrong key and a damaged file are told apart", async () => {
  const { age, home, to, recipient, identity, remote, verify } = await setUp();
  const file = execFileSync(age, ["-r", recipient, EARLIER_FILE], { maxBuffer: 2 ** 28 });
  writeFileSync(to, file);
  writeFileSync(`${to}.cut`, file.subarray(0, -1));
  const cases = [
    [[to], "--identity FILE"],
    [[to, "--identity", (await realAge(home, "other.txt")).identity], "does not open this backup"],
    [[`${to}.cut`, "--identity", identity], "the file is damaged"],
  ];
  for (const [args, message] of cases)
    expect(await verify(...args)).toMatchObject({ code: 2, stderr: expect.stringContaining(message) });
  const restore = `${quoteAll([...SLIPWAY, "restore", "--identity", identity, ...remote])} --from <(cat "$0")`;
  const { code, stderr } = await startProcess(home, ["bash", "-c", restore, `${to}.cut`]).ended;
  expect([code, stderr]).toEqual([2, expect.stringContaining("the file is damaged")]);
});
