// Measures a fleet of 500 model clusters beside one of 50, and writes the rows to the file in BENCH_RESULT.
import { readFileSync, writeFileSync } from "node:fs";
import { expect, onTestFinished, test, vi } from "vitest";
import { putGrant } from "../../../lib/config/access-file.js";
import { clusterSpecCodec, recipeCodec } from "../../../lib/contracts/codecs.js";
import { sha256 } from "../../../lib/digest.js";
import { connectApi } from "../../../lib/grpc/connect-api.js";
import { eventually, SLIPWAY, startProcess } from "../../service/cli/slipway-process.js";
import { ModelledFleet } from "../../service/orchestrator/modelled-fleet.js";
import { logIn, newPage, startBrowser } from "../../support/browser.js";

const [TOKEN, PAGE_SIZE, REPEATS] = ["viewer", 50, 5];
const nameOf = (number) => `cluster-${String(number).padStart(3, "0")}`;

/** Installs one cluster of six hosts, and records the others as copies under their own names and logins. */
async function fleetOf(size) {
  const fleet = await ModelledFleet.start();
  const { orchestrator } = await fleet.serve();
  const { model } = await fleet.apply(nameOf(1), { master: [1, 2, 3], node: [4, 5, 6] });
  await orchestrator.close();
  const { records, vault, settings } = fleet.context;
  const record = await records.clusters.get(nameOf(1));
  const { operation } = await records.operations.get(record.lastOperation);
  const [spec, recipe] = [
    await vault.get(clusterSpecCodec, record.specRef),
    await vault.get(recipeCodec, record.recipeRef),
  ];
  const copyAs = async (name) => {
    fleet.addSite(name, model);
    const [ssh, id] = [{ ...spec.ssh, user: name }, sha256(name).slice(0, 16)];
    const hosts = spec.hosts.map((host) => ({ ...host, ssh: { ...host.ssh, user: name } }));
    await records.operations.put(id, { operation: { ...operation, id, cluster: name } });
    const specRef = await vault.put("default", clusterSpecCodec, { ...spec, name, ssh, hosts });
    const recipeRef = await vault.put("default", recipeCodec, { ...recipe, cluster: name });
    await records.clusters.put(name, { ...record, name, specRef, recipeRef, lastOperation: id });
  };
  for (let number = 2; number <= size; number++) await copyAs(nameOf(number));
  putGrant(settings.accessFile, { name: TOKEN, role: "view", tokenSha256: sha256(TOKEN) });
  return fleet;
}

/** The orchestrator has a process of its own, so that its memory is not the models'. */
async function serve({ context: { settings } }, ...flags) {
  const argv = [...SLIPWAY, "serve", "orchestrator", "--listen", "127.0.0.1:0", "--json", ...flags];
  const env = { SLIPWAY_NATS_URL: settings.natsUrl, SLIPWAY_NATS_TOKEN: settings.natsToken };
  const server = startProcess(settings.home, argv, env);
  const { port, consolePort } = await eventually(() => JSON.parse(server.printed.stdout));
  const api = connectApi(`127.0.0.1:${port}`, { token: TOKEN });
  onTestFinished(api.close);
  return { ...server, api, address: `127.0.0.1:${port}`, url: `http://127.0.0.1:${consolePort}` };
}

/** All clusters fall due within a second, so the orchestrator runs as many checks at once as it ever does. */
async function checkRound(fleet) {
  const server = await serve(fleet, "--check-every", "1s");
  const areChecked = async () => expect(await fleet.context.records.checks.names()).toHaveLength(fleet.sites.size);
  await vi.waitFor(areChecked, { timeout: 20 * 60_000, interval: 1_000 });
  const { clusters } = await server.api.clusters.listClusters({});
  expect(clusters.filter(({ check }) => check.errors > 0 || check.hostsReady !== 6)).toEqual([]);
  const [, kibibytes] = /VmHWM:\s+(\d+)/.exec(readFileSync(`/proc/${server.child.pid}/status`, "utf8"));
  server.child.kill("SIGKILL");
  return kibibytes * 1024;
}

/** The sides take turns, so that the machine's changing speed affects both. The first turn only warms them up. */
async function compare([ours, baseline], repeats, work) {
  const times = new Map([ours, baseline].map((side) => [side, []]));
  for (let turn = 0; turn <= repeats; turn++) {
    for (const [side, seconds] of times) {
      const startedAt = performance.now();
      await work(side);
      if (turn > 0) seconds.push((performance.now() - startedAt) / 1000);
    }
  }
  const medianOf = (side) => times.get(side).sort((a, b) => a - b)[repeats >> 1];
  return { ours: medianOf(ours), baseline: medianOf(baseline) };
}

test("500 clusters against 50", async () => {
  const [sides, browser] = [[], await startBrowser()];
  onTestFinished(() => browser.close());
  for (const size of [500, 50]) {
    const fleet = await fleetOf(size);
    const peakBytes = await checkRound(fleet);
    const server = await serve(fleet, "--console-listen", "127.0.0.1:0");
    sides.push({ size, peakBytes, home: fleet.context.settings.home, ...server });
  }
  const rows = { "check-round": { ours: sides[0].peakBytes, baseline: 500e6, peakBytesOf50: sides[1].peakBytes } };
  rows.clusters = await compare(sides, REPEATS, async ({ size, home, address }) => {
    const { stdout } = await startProcess(home, [...SLIPWAY, "clusters", "--server", address], { SLIPWAY_TOKEN: TOKEN })
      .ended;
    expect(stdout).toContain(nameOf(size));
  });
  rows["clusters-page"] = await compare(sides, 4 * REPEATS + 1, async ({ api }) =>
    expect((await api.clusters.listClusters({ pageSize: PAGE_SIZE })).clusters).toHaveLength(PAGE_SIZE),
  );
  for (const side of sides) {
    side.page = await newPage({}, browser);
    await logIn(side.page, side.url, TOKEN);
  }
  rows["fleet-page"] = await compare(sides, REPEATS, async ({ page }) => {
    await page.reload();
    await page.getByRole("link", { name: nameOf(1), exact: true }).waitFor();
  });
  writeFileSync(process.env.BENCH_RESULT, JSON.stringify(rows));
});
