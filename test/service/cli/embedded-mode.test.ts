import { spawnSync } from "node:child_process";
import { existsSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { visit } from "../../../cli/server/guests.js";
import { eventually, processesOf, run, SLIPWAY, start, startProcess, temporaryFolder } from "./slipway-process.js";

const canMakeNamespaces = spawnSync("unshare", ["--net", "true"]).status === 0;
const guestSocket = (home: string) => join(home, "run/guests.sock");
const natsServersOf = (home: string) => processesOf(home).filter(({ argv }) => argv[0]?.endsWith("nats-server"));

/** A command that holds the home until it is told to end. */
async function startHolder(home: string) {
  const holder = start(home, "audit", "--follow");
  await eventually(() => expect(existsSync(guestSocket(home)), holder.printed.stderr).toBe(true));
  return holder;
}

async function serve(home: string) {
  const server = start(home, "serve", "all", "--listen", "127.0.0.1:0");
  await server.prints('"msg":"ready"');
  return { ...server, address: `127.0.0.1:${/"port":(\d+).*"msg":"ready"/.exec(server.printed.stderr)?.[1]}` };
}

test("a command starts its own services, in private, and leaves nothing running", async () => {
  const home = join(temporaryFolder(), "home");
  const { code, stdout } = await run(home, "op", "list", "--json");
  expect([code, JSON.parse(stdout)]).toEqual([0, []]);
  expect(processesOf(home)).toEqual([]);
  for (const folder of ["", "run", "nats"]) expect(statSync(join(home, folder)).mode & 0o777).toBe(0o700);
});

test("an unknown operation and a broken archive are bad input", async () => {
  const home = temporaryFolder();
  const unknown = await run(home, "op", "show", "nothing", "--json");
  expect([unknown.code, JSON.parse(unknown.stdout).error.kind]).toEqual([2, "not-found"]);
  writeFileSync(join(home, "broken.tar"), "not an archive".repeat(500_000));
  expect(await run(home, "image", "load", join(home, "broken.tar"))).toMatchObject({ code: 2 });
});

test("kill -9 leaves nothing running, and the next command starts at once", async () => {
  const home = temporaryFolder();
  const holder = await startHolder(home);
  const token = /token: "(\w+)"/.exec(readFileSync(join(home, "nats/server.conf"), "utf8"))?.[1];
  expect(natsServersOf(home)).toHaveLength(1);
  expect(
    processesOf(home)
      .flatMap(({ argv }) => argv)
      .join(" "),
  ).not.toContain(token);
  holder.child.kill("SIGKILL");
  expect(await run(home, "op", "list")).toMatchObject({ code: 0 });
  expect(processesOf(home)).toEqual([]);
});

test("the home stays locked until a dying nats-server has gone", async () => {
  const home = temporaryFolder();
  const holder = await startHolder(home);
  const pid = Number(natsServersOf(home)[0]?.pid);
  process.kill(pid, "SIGSTOP");
  holder.child.kill("SIGKILL");
  const next = start(home, "op", "list");
  await next.prints("Waiting for").finally(() => process.kill(pid, "SIGCONT"));
  expect(await next.ended).toMatchObject({ code: 0 });
});

test("a command fails, and does not hang, when its nats-server dies", async () => {
  const home = temporaryFolder();
  const holder = await startHolder(home);
  process.kill(Number(natsServersOf(home)[0]?.pid), "SIGKILL");
  expect(await holder.ended).toMatchObject({ code: 1, stderr: expect.stringContaining("nats-server stopped") });
  expect(processesOf(home)).toEqual([]);
});

test("a second command uses the first one's server, which stays up for its guests after Ctrl-C", async () => {
  const home = temporaryFolder();
  const holder = await startHolder(home);
  const natsServers = natsServersOf(home);
  const guest = await visit(guestSocket(home));
  holder.pressCtrlC();
  await holder.prints("Waiting for other slipway commands");
  expect(await run(home, "image", "ls", "--json")).toMatchObject({ code: 0, stdout: "[]\n" });
  expect(natsServersOf(home)).toEqual(natsServers);
  guest?.leave();
  expect(await holder.ended).toMatchObject({ code: 0 });
  expect(processesOf(home)).toEqual([]);
});

test("commands started together all succeed", async () => {
  const home = temporaryFolder();
  const results = await Promise.all([1, 2, 3, 4].map(() => run(home, "op", "list")));
  expect(results).toMatchObject(Array(4).fill({ code: 0 }));
  expect(processesOf(home)).toEqual([]);
});

test.skipIf(!canMakeNamespaces)("a command from another network namespace is refused", async () => {
  const home = temporaryFolder();
  await startHolder(home);
  const { ended } = startProcess(home, ["unshare", "--net", ...SLIPWAY, "op", "list"]);
  expect(await ended).toMatchObject({ code: 3, stderr: expect.stringContaining("another network namespace") });
});

test("serve all asks for credentials on its port and none of guests, even in a home with a long and odd path", async () => {
  const home = join(temporaryFolder(), `it's a "#home?" $x ${"long".repeat(30)}`);
  const server = await serve(home);
  expect(await run(temporaryFolder(), "op", "list", "--server", server.address)).toMatchObject({
    code: 3,
    stderr: expect.stringContaining("no token"),
  });
  expect(await run(home, "op", "list")).toMatchObject({ code: 0 });
  expect(await run(home, "serve", "all", "--listen", "127.0.0.1:0")).toMatchObject({ code: 3 });
  server.child.kill("SIGTERM");
  expect(await server.ended).toMatchObject({ code: 0, stderr: expect.stringContaining('"msg":"stopped"') });
  expect(processesOf(home)).toEqual([]);
  expect(await run(home, "op", "list", "--server", server.address)).toMatchObject({ code: 1 });
});

test("a mistyped operation, digest or deadline is bad input", async () => {
  const home = temporaryFolder();
  const removal = ["scale-down", "--nodes", "192.0.2.1"];
  for (const [words, complaint] of [
    [["audit", "--operation", "nope"], "there is no operation nope"],
    [[...removal, "--plan-digest", "sha256:00"], "is not a plan's digest"],
    [[...removal, "--yes", "--deadline", "drian=1m"], "drian, which is not a phase"],
  ]) {
    expect(await run(home, ...words)).toMatchObject({ code: 2, stderr: expect.stringContaining(complaint) });
  }
});
