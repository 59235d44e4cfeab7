// Every page of the console, in both themes and on a narrow screen. With SLIPWAY_SCREENSHOTS, it saves what it sees.
import { generateKeyPairSync } from "node:crypto";
import { join } from "node:path";
import { setTimeout as delay } from "node:timers/promises";
import { generateIdentity, identityToRecipient } from "age-encryption";
import { expect, onTestFinished, test } from "vitest";
import { failed, transient } from "../../lib/errors.js";
import { temporaryFolder } from "../service/cli/slipway-process.js";
import { pauseAt } from "../service/orchestrator/staged-operation.js";
import { accessibilityFindings, logIn, newPage } from "../support/browser.js";
import { consoleFleet, fillInClusterfile, NEWER_IMAGE, OLDER_IMAGE } from "../support/console-fleet.js";
import { ACCESS_KEY, realS3 } from "../support/real-s3.js";
import { seeded } from "../support/seeded.js";

const LOOKS = {
  light: { colorScheme: "light", width: 1280 },
  dark: { colorScheme: "dark", width: 1280 },
  narrow: { colorScheme: "light", width: 360 },
};

async function inspect(page, name) {
  for (const [look, { colorScheme, width }] of Object.entries(LOOKS)) {
    await page.emulateMedia({ colorScheme });
    await page.setViewportSize({ width, height: 720 });
    const folder = process.env.SLIPWAY_SCREENSHOTS;
    if (folder) await page.screenshot({ path: join(folder, `${name}-${look}.png`), fullPage: true });
    expect.soft(await accessibilityFindings(page), `${name}, ${look}`).toEqual([]);
    expect.soft(await page.evaluate("document.documentElement.scrollWidth"), `${name}, ${look}`).toBe(width);
  }
  await page.setViewportSize({ width: LOOKS.light.width, height: 720 });
}

/** Installs clusters that are healthy, have a host down, have certificates that expire soon, and cannot be reached. */
async function installVariety(fleet, s3) {
  const large = { masters: [1, 2, 3], nodes: [11, 12, 13, 14] };
  const wanted = {
    ...{ "build-farm": { nodes: [11, 12, 13, 14, 15] }, "edge-north": { nodes: [] }, "edge-south": { nodes: [11] } },
    ...{ payments: large, search: { ...large, image: OLDER_IMAGE }, staging: {}, warehouse: { image: OLDER_IMAGE } },
  };
  const sites = {};
  for (const [name, fields] of Object.entries(wanted)) {
    sites[name] = await fleet.install(name, fields);
    sites[name].daysLeft = 340 - 31 * Object.keys(sites).length;
  }
  await s3.createBucket("backups");
  const recipients = [await identityToRecipient(await generateIdentity())];
  const backups = {
    to: "s3://backups/fleet",
    every: "6h",
    recipients,
    endpoint: s3.endpoint,
    ca: s3.ca.certificate,
    ...ACCESS_KEY,
  };
  for (const cluster of ["payments", "search", "warehouse"]) {
    const clusterfile = sites[cluster].clusterfile({ ...wanted[cluster], backups });
    await fleet.finish((await fleet.api.clusters.apply({ clusterfile })).operation);
    // A server sends the first backup by itself.
    const lastBackupAt = async () => (await fleet.api.clusters.getClusterCheck({ cluster })).summary.lastBackupAt;
    await expect.poll(lastBackupAt, { timeout: 180_000 }).not.toBe("");
  }
  const ledger = { name: "ledger", image: "ledger:v4", namespace: "ledger", digest: "launched", state: "installed" };
  sites.payments.apps = [{ key: "app/ledger", ...ledger }];
  sites.payments.machine(sites.payments.at(13)).down = true;
  sites["edge-south"].machine(sites["edge-south"].at(1)).down = true;
  sites.warehouse.daysLeft = 12;
  for (const cluster of Object.keys(sites)) await fleet.api.clusters.getCluster({ cluster }).catch(() => undefined);
  return sites;
}

test("no page breaks a rule of accessibility, or is wider than its screen", async () => {
  const fleet = await consoleFleet();
  const page = await newPage({ reducedMotion: "reduce", timezoneId: "UTC" });
  const go = (route) => page.goto(`${fleet.url}/#/${route}`);
  await go("");
  await page.getByLabel("Token").fill("wrong");
  await page.keyboard.press("Enter");
  await page.getByRole("alert").waitFor();
  await inspect(page, "login");
  await logIn(page, fleet.url, fleet.caller("on-call", "administer"));
  await page.getByText("No clusters yet").waitFor();
  await inspect(page, "empty");

  const s3 = await realS3(temporaryFolder());
  onTestFinished(s3.stop);
  const { staging } = await installVariety(fleet, s3);
  await go("clusters/payments");
  await page.getByRole("table", { name: "Hosts" }).waitFor();
  await page.getByRole("table", { name: "Operations" }).waitFor();
  await page.getByRole("row", { name: /^ledger.*Installed/ }).waitFor();
  await page.getByRole("row", { name: /Intact s3:\/\/backups\/fleet\// }).waitFor();
  await inspect(page, "cluster");
  await go("clusters/edge-south");
  await page.getByText("The cluster could not be read").waitFor();
  expect(await page.getByRole("table", { name: "Hosts" }).getByText("Was ready").count()).toBe(2);
  await inspect(page, "unreachable");
  await go("clusters/missing");
  await page.getByText("Cannot load the cluster").waitFor();
  await inspect(page, "missing");

  await go("plan?cluster=staging");
  const hook = { apiVersion: "sealer.io/v1", kind: "Plugin", metadata: { name: "motd" } };
  const data = "echo 'Managed by Slipway' > /etc/motd\nsystemctl restart chronyd\n";
  const documents = [{ ...hook, spec: { type: "SHELL", action: "post-init-host", scope: "node", data } }];
  const edited = staging.clusterfile({ nodes: [11, 13, 14], env: ["Zone=east"], documents });
  await fillInClusterfile(page, edited.text);
  await inspect(page, "form");
  await page.getByRole("button", { name: "Show the plan" }).click();
  await page.getByRole("button", { name: "Approve and run" }).waitFor();
  await inspect(page, "plan");

  // The steps take different times, so that the chart looks as an operation's does. One is retried, and one fails.
  const [random, stuck, reached] = [seeded("console"), pauseAt("upgrade-node 12"), new Set()];
  fleet.onStep = async (step) => {
    const { phase, host } = step.command;
    const place = `${phase} ${host?.address.split(".")[3]}`;
    step.note(`${phase}: done`);
    await delay(100 + random.below(500));
    const isFirst = !reached.has(place) && reached.add(place);
    if (place === "rootfs 12" && isFirst)
      throw transient({ code: "CONNECTION_LOST", message: "the connection was lost" });
    if (place !== "upgrade-node 12") return;
    await stuck.act(place);
    const output = "Job for kubelet.service failed because the control process exited with error code.";
    step.note(output);
    throw failed({
      code: "COMMAND_FAILED",
      message: "upgrading the node exited with status 1",
      output,
      next: "fix the cause, then resume",
    });
  };
  const { operation } = await fleet.api.clusters.upgrade({ cluster: "search", image: NEWER_IMAGE });
  await go(`operations/${operation.id}`);
  await expect.poll(() => reached.has("upgrade-node 12"), { timeout: 300_000 }).toBe(true);
  await page.locator("summary", { hasText: /Running[\d.]+upgrade-node/ }).waitFor();
  await inspect(page, "running");
  await page.getByRole("button", { name: "Cancel…" }).click();
  await inspect(page, "dialog");
  await page.keyboard.press("Escape");
  await go("");
  await page.getByRole("row", { name: /search.*Running/ }).waitFor();
  await inspect(page, "fleet");

  stuck.release();
  await go(`operations/${operation.id}`);
  await page.getByRole("button", { name: "Resume" }).waitFor();
  await page.locator(".steps details[open]").waitFor();
  await inspect(page, "failed");
  await go("operations");
  await page.getByRole("table").waitFor();
  await inspect(page, "operations");
  await go("audit");
  await page.getByRole("table").locator("summary").first().click();
  expect(await page.getByLabel("Period").inputValue()).toBe("");
  await inspect(page, "audit");

  await go("");
  await page.getByRole("table").waitFor();
  fleet.server.close();
  await page.getByText("This is out of date").waitFor();
  await inspect(page, "offline");
});

test("each kind of change can be planned and approved, also from a file that has a base and names a key", async () => {
  const fleet = await consoleFleet();
  const site = await fleet.install("dock", { nodes: [11] });
  const page = await newPage();
  await logIn(page, fleet.url, fleet.caller("on-call", "administer"));
  const approve = async (workflow, fillIn) => {
    await page.goto(`${fleet.url}/#/plan?cluster=dock`);
    await fillIn();
    await page.getByRole("button", { name: "Show the plan" }).click();
    await page.getByRole("button", { name: "Approve and run" }).click();
    await page.getByRole("heading", { name: `${workflow} of dock` }).waitFor();
    const operation = await fleet.finish({ id: page.url().split("/").at(-1) });
    expect(operation).toMatchObject({ state: "OPERATION_STATE_SUCCEEDED", caller: "on-call" });
  };
  const choose = (name) => () => page.getByRole("radio", { name }).check();
  const [master, worker] = [site.machine(site.at(1)), site.machine(site.at(11))];

  worker.broken = ["kubelet"];
  await approve("upkeep", choose("Repair drift"));
  master.health = { missingFiles: ["/etc/kubernetes/manifests/kube-scheduler.yaml"] };
  await approve("repair", choose("Repair files"));
  await approve("cert-renew", choose("Renew certificates"));
  expect([worker.broken, master.health.missingFiles, master.daysLeft]).toEqual([undefined, [], 3650]);

  const key = generateKeyPairSync("rsa", { modulusLength: 2048 }).privateKey.export({ type: "pkcs1", format: "pem" });
  const base = JSON.stringify({ apiVersion: "sealer.io/v2", kind: "Cluster", spec: { env: ["Zone=süd"] } });
  const fileOf = (text) => ({ name: "chosen", mimeType: "text/plain", buffer: Buffer.from(text) });
  await approve("apply", async () => {
    const { text } = site.clusterfile({ nodes: [11], extends: "../base.yaml", ssh: { pk: "~/.ssh/dock" } });
    await page.getByRole("textbox", { name: "Clusterfile", exact: true }).fill(text);
    await page.getByRole("button", { name: "Add a key or another file" }).click();
    await page.getByLabel("Path, as written").fill("~/.ssh/dock");
    await page.getByLabel("File", { exact: true }).setInputFiles(fileOf(key));
    await page.getByRole("button", { name: "Add a base file" }).click();
    await page.getByLabel("Path from the Clusterfile").fill("../base.yaml");
    await page.getByLabel("Base file", { exact: true }).setInputFiles(fileOf(base));
  });
  expect((await fleet.api.clusters.getClusterfile({ cluster: "dock" })).clusterfile).toContain("Zone=süd");
});
