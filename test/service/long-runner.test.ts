import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { packagePath } from "../../lib/package-path.js";
import { writeFiles } from "../support/write-files.js";
import { eventually, processesOf, temporaryFolder } from "./cli/slipway-process.js";

const NOTE = `import * as fs from "node:fs";
  const note = (line) => fs.appendFileSync(process.env.NOTES, line + "\\n");`;
const testFile = (body) => `${NOTE} import { describe, test } from "vitest"; ${body}`;
const passing = (name) => testFile(`test("passes", () => note("${name}"));`);
const failing = (name) => testFile(`test("fails", () => { note("${name}"); throw new Error("it broke"); });`);

// Like a real test, it makes a lab's home in the temporary folder, and starts a process in a session of its own.
const HANGING = testFile(`import { spawn } from "node:child_process";
  test("hangs", async () => {
    if (fs.existsSync(process.env.NOTES + ".hurry")) return;
    const home = fs.mkdtempSync(process.env.TMPDIR + "/home-");
    fs.mkdirSync(home + "/lab");
    spawn(process.execPath, ["-e", "setInterval(() => {}, 1000)", home + "/daemon"], { detached: true });
    note(home);
    await new Promise(() => {});
  }, 0);`);

/** A repository with these long tests, and with a stand-in for the CLI that only notes its calls. */
function checkoutWith(tests) {
  const folder = temporaryFolder();
  const [root, notesFile] = [join(folder, "checkout"), join(folder, "notes")];
  writeFiles(root, {
    ".gitignore": "node_modules\ndist\n",
    "package.json": '{"type": "module"}',
    "vitest.config.js": `export default { cacheDir: "dist/cache", test: { name: "long" } };`,
    "dist/cli/main.js": `${NOTE} note([...process.argv.slice(2), process.env.SLIPWAY_HOME].join(" "));`,
    ...Object.fromEntries(Object.entries(tests).map(([name, text]) => [`test/long/${name}.test.ts`, text])),
  });
  symlinkSync(packagePath("node_modules"), join(root, "node_modules"));
  execFileSync("git", ["init", "--quiet"], { cwd: root });
  const env = { PATH: process.env.PATH, TMPDIR: folder, SLIPWAY_CACHE: join(folder, "cache"), NOTES: notesFile };

  function launch(script, ...args) {
    const child = spawn(process.execPath, [packagePath(script), ...args], { cwd: root, env, detached: true });
    let printed = "";
    for (const output of [child.stdout, child.stderr]) output.on("data", (text) => (printed += text));
    onTestFinished(() => void child.kill());
    const ended = once(child, "close").then(([code]) => ({ code, printed, summary: printed.split("\n").at(-2) }));
    return { child, ended };
  }
  const start = (...args) => launch("test/long-runner/main.mjs", ...args);
  const notes = () => (existsSync(notesFile) ? readFileSync(notesFile, "utf8").split("\n").slice(0, -1) : []);
  return { root, notesFile, launch, start, notes, run: (...args) => start(...args).ended };
}

test("a run carries on with the files that have not passed, and its failures go last", async () => {
  const { run, notes } = checkoutWith({ a: failing("a"), b: passing("b"), c: passing("c") });
  expect(await run("a", "b")).toMatchObject({ code: 1, summary: "1 passed, 1 failed, 0 skipped, 0 not yet run" });
  expect(await run("--status")).toMatchObject({ code: 1, summary: "1 passed, 1 failed, 0 skipped, 1 not yet run" });
  const { code, printed } = await run();
  expect([code, notes()]).toEqual([1, ["a", "b", "c", "a"]]);
  expect(readFileSync(/^failed +a .* (\S+\.log)$/m.exec(printed)[1], "utf8")).toContain("it broke");
});

test("a result holds for the same code, whatever happens to other tests and to pages that it does not name", async () => {
  const { root, run, notes } = checkoutWith({ a: `${passing("a")} // It reads manual.md.`, b: passing("b") });
  expect(await run("a")).toMatchObject({ code: 0 });
  const holdsWith = async (path) => {
    writeFiles(root, { [path]: "changed" });
    const { code } = await run("--status", "a");
    rmSync(join(root, path));
    return code === 0;
  };
  for (const path of ["lib/new.ts", "docs/manual.md"]) expect(await holdsWith(path), path).toBe(false);
  for (const path of ["test/long/b.test.ts", "README.md", "dist/new.js"])
    expect(await holdsWith(path), path).toBe(true);
  await run("--again", "a");
  expect(notes()).toEqual(["a", "a"]);
  expect(await holdsWith("test/long/a.test.ts")).toBe(false);
});

test("the shards divide the files among them, and bad arguments are refused", async () => {
  const { run } = checkoutWith({ a: "", b: "", c: "" });
  const filesOf = async (shard) => (await run("--status", "--shard", shard)).printed.match(/(?<=^not yet run +)\w/gm);
  expect([await filesOf("1/2"), await filesOf("2/2")]).toEqual([["a", "c"], ["b"]]);
  for (const args of [["--shard", "3/2"], ["--shard", "0/2"], ["d"], ["--unknown"]])
    expect(await run(...args)).toMatchObject({ code: 2, printed: expect.stringContaining("Usage:") });
});

test("a file does not pass if it skips a test, or if the code changes while it runs", async () => {
  const { run } = checkoutWith({
    a: `${passing("a")} test.skip("is skipped", () => {});`,
    b: testFile('test("edits", () => fs.writeFileSync("new.ts", ""));'),
  });
  expect(await run()).toMatchObject({ code: 1, summary: "0 passed, 0 failed, 1 skipped, 1 not yet run" });
});

describe("a run that is killed leaves no lab and no process behind", () => {
  async function hangingRun() {
    const checkout = checkoutWith({ a: HANGING });
    const running = checkout.start();
    await eventually(() => expect(checkout.notes()).toHaveLength(1));
    const [home] = checkout.notes();
    expect(processesOf(home)).toHaveLength(1);
    const expectClean = () =>
      expect([checkout.notes(), processesOf(home), existsSync(home)]).toEqual([[home, `lab down ${home}`], [], false]);
    return { ...checkout, ...running, expectClean };
  }

  test("after Ctrl-C, by the time it prints its summary", async () => {
    const { child, ended, expectClean } = await hangingRun();
    process.kill(-child.pid, "SIGINT");
    expect(await ended).toMatchObject({ code: 1, summary: "0 passed, 0 failed, 0 skipped, 1 not yet run" });
    expectClean();
  });

  test("after a SIGKILL of its process group", async () => {
    const { child, expectClean } = await hangingRun();
    process.kill(-child.pid, "SIGKILL");
    await eventually(expectClean);
  });

  test("at the next start, if its supervisor was killed too", async () => {
    const { child, notesFile, run, expectClean } = await hangingRun();
    const supervisor = Number(execFileSync("pgrep", ["--parent", String(child.pid)]));
    for (const signal of ["SIGSTOP", "SIGKILL"]) for (const pid of [supervisor, child.pid]) process.kill(pid, signal);
    writeFileSync(`${notesFile}.hurry`, "");
    expect(await run()).toMatchObject({ code: 0 });
    expectClean();
  });
});

describe("a scenario of tests in order", () => {
  const scenario = (second) =>
    testFile(`import { inOrder } from "${packagePath("test/support/in-order.ts")}";
      describe("scenario", () => {
        inOrder();
        describe("nested", () => test("first", () => note("first")));
        test("second", ({ skip }) => { note("second"); ${second} });
        test("third", () => note("third"));
        test("fourth", () => note("fourth"));
      });`);

  test.each([
    ["runs the tests before a selected one", "", 0, ["first", "second", "third"]],
    ["stops at an earlier test that fails", "throw new Error();", 1, ["first", "second"]],
    ["fails after an earlier test that skips itself", "skip();", 1, ["first", "second"]],
  ])("%s", async (_, second, code, ran) => {
    const { launch, notes } = checkoutWith({ a: scenario(second) });
    const ended = await launch("node_modules/vitest/vitest.mjs", "run", "-t", "third").ended;
    expect([ended.code, notes()], ended.printed).toEqual([code, ran]);
  });
});
