import { readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { packagePath } from "../../../lib/package-path.js";
import { eventually, processesOf, run, SLIPWAY, start, startProcess, temporaryFolder } from "../cli/slipway-process.js";

test("a server tells of its health and its calls, and holds a caller to its rate", async () => {
  const home = temporaryFolder();
  const server = start(
    home,
    "serve",
    "all",
    "--listen",
    "127.0.0.1:0",
    "--status-listen",
    "127.0.0.1:0",
    "--api-rate",
    "1",
    "--json",
  );
  await server.prints("statusPort");
  const { port, statusPort } = await eventually(() => JSON.parse(server.printed.stdout));
  const status = (path) => fetch(`http://127.0.0.1:${statusPort}${path}`);
  const token = (await run(home, "access", "add", "ci", "--role", "view")).stdout.trim();
  expect(readFileSync(join(home, "access.json"), "utf8")).not.toContain(token);
  const example = startProcess(
    home,
    [process.execPath, packagePath("docs/examples/list-operations.mjs"), `127.0.0.1:${port}`],
    { SLIPWAY_TOKEN: token },
  );
  expect(await example.ended).toEqual({ code: 0, stdout: "", stderr: "" });

  const client = (await import("../../../lib/client/index.js")).connect(`127.0.0.1:${port}`, { token });
  const outcomes = await Promise.allSettled(Array.from({ length: 100 }, () => client.clusters.listClusters({})));
  client.close();
  expect(new Set(outcomes.map(({ reason }) => reason?.problems[0].code))).toEqual(
    new Set([undefined, "TOO_MANY_CALLS"]),
  );
  expect(await (await status("/metrics")).text()).toMatch(
    /slipway_api_calls_total\{method="slipway.v1.ClusterService.ListClusters",code="RESOURCE_EXHAUSTED"\} \d/,
  );

  const statuses = () => Promise.all(["/healthz", "/readyz"].map(async (path) => (await status(path)).status));
  expect(await statuses()).toEqual([200, 200]);
  const { pid } = processesOf(home).find(({ argv }) => argv[0].endsWith("nats-server"));
  process.kill(pid, "SIGSTOP");
  expect(await statuses().finally(() => process.kill(pid, "SIGCONT"))).toEqual([200, 503]);
});

test.each([["--listen"], ["--image-listen"]])("%s off loopback is refused without TLS", async (flag) => {
  expect(await run(temporaryFolder(), "serve", "all", "--listen", "127.0.0.1:0", flag, "192.0.2.1:7420")).toMatchObject(
    { code: 2, stderr: expect.stringContaining("needs TLS") },
  );
});

test("credentials that are made again keep every secret, and add a pool", async () => {
  const [home, to] = [temporaryFolder(), temporaryFolder()];
  const make = (pools) => run(home, "credentials", "--to", to, "--helm", "ops", "--pools", pools, "--json");
  const read = (...paths) => paths.map((path) => readFileSync(join(to, path), "utf8"));
  const kept = ["authority/ca.key", "agent-a/a.json", "agent-a/slipway.settings.json", "control/_store.json"];
  await make("a");
  const [before, [certificate]] = [read(...kept), read("control/tls.crt")];
  expect(JSON.parse((await make("b")).stdout).folders).toEqual([
    "admin",
    "agent-a",
    "agent-b",
    "auditor",
    "authority",
    "control",
    "nats",
  ]);
  expect([read(...kept), read("control/tls.crt")[0] === certificate]).toEqual([before, false]);
  for (const path of kept) expect(statSync(join(to, path)).mode & 0o777).toBe(0o600);
});

test("--help and validate load no service, and no client of NATS, gRPC, SSH or Kubernetes", async () => {
  const hook =
    'import { writeSync } from "node:fs"; export const resolve = (name, context, next) => (writeSync(2, "loads " + name + String.fromCharCode(10)), next(name, context));';
  const register = `import { register } from "node:module"; register(${JSON.stringify(`data:text/javascript,${hook}`)});`;
  for (const args of [["--help"], ["validate", "-f", packagePath("test/fixtures/clusterfiles/full.yaml")]]) {
    const { stderr } = await startProcess(temporaryFolder(), [
      SLIPWAY[0],
      "--import",
      `data:text/javascript,${register}`,
      SLIPWAY[1],
      ...args,
    ]).ended;
    expect(stderr).toContain("loads commander");
    expect(stderr).not.toMatch(/^loads (.*services\/|nats$|@grpc|ssh2|@kubernetes|pino)/m);
  }
});

test("bash completes commands, flags and their choices", async () => {
  const script = `slipway() { "$NODE" "$MAIN" "$@"; }; eval "$(slipway completion bash)"
    try() { COMP_WORDS=(slipway "$@"); COMP_CWORD=$#; _slipway; echo "\${COMPREPLY[*]}"; }
    try sca; try op re; try storage scale a/b --repl; try access add x --role ""; try apply -f ""`;
  const { stdout } = await startProcess(temporaryFolder(), ["bash", "-c", script], {
    NODE: SLIPWAY[0],
    MAIN: SLIPWAY[1],
  }).ended;
  expect(stdout.split("\n")).toEqual([
    "scale-up scale-down",
    "resume",
    "--replicas",
    "view backup plan operate administer",
    "",
    "",
  ]);
});
