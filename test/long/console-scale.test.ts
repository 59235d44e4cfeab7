// The console with many clusters and with many hosts. It checks how much the page holds, and not how fast it is.
import { expect, test } from "vitest";
import * as codecs from "../../lib/contracts/codecs.js";
import { failed } from "../../lib/errors.js";
import { journalPlan } from "../service/orchestrator/staged-operation.js";
import { accessibilityFindings, openConsole } from "../support/browser.js";
import { consoleFleet } from "../support/console-fleet.js";

const soon = (read) => expect.poll(read, { timeout: 300_000 });
const elementsIn = (page) => page.evaluate("document.querySelectorAll('*').length");

test("the fleet is shown a page at a time, and a search finds a cluster on any page", async () => {
  const fleet = await consoleFleet();
  await fleet.install("site-000", { nodes: [] });
  const { clusters } = fleet.context.records;
  const [record, names] = [await clusters.get("site-000"), ["site-000"]];
  while (names.length < 120) names.push(`site-${String(names.length).padStart(3, "0")}`);
  for (const name of names.slice(1)) await clusters.put(name, { ...record, name, lastOperation: "" });

  const page = await openConsole(fleet.url, fleet.caller("ann", "view"));
  const shown = () => page.getByRole("rowheader").allInnerTexts();
  for (const first of [0, 50, 100]) {
    if (first > 0) await page.getByRole("button", { name: "Next" }).press("Enter");
    await soon(shown).toEqual(names.slice(first, first + 50));
  }
  // The button keeps the focus across the redraws, also now that it leads nowhere.
  expect(await page.evaluate("[document.activeElement.textContent, document.activeElement.ariaDisabled]")).toEqual([
    "Next",
    "true",
  ]);
  await page.getByRole("button", { name: "Previous" }).click();
  await soon(shown).toEqual(names.slice(50, 100));
  await page.getByLabel("Find a cluster").fill("117");
  await soon(shown).toEqual(["site-117"]);
  await page.reload();
  await soon(shown).toEqual(["site-117"]);
});

test("an operation of 500 hosts can be searched while it runs, and its one failure is found at once", async () => {
  const fleet = await consoleFleet();
  const { context } = fleet;
  const addresses = Array.from({ length: 500 }, (_, index) => `198.19.${index >> 8}.${index % 256}`);
  const phases = ["mark-host", "host-aliases", "rootfs", "container-runtime", "api-proxy", "kubelet"];
  phases.push("hostname", "rootfs-files", "join-worker", "node-settings");
  const accessRef = await context.vault.put("default", codecs.hostAccessCodec, codecs.hostAccessCodec.create());
  const hosts = Object.fromEntries(addresses.map((address) => [address, { address, accessRef }]));
  const plan = { hosts, stages: phases.map((phase) => ({ phase, hosts: addresses })) };
  await journalPlan(context, { plan, recipe: codecs.recipeCodec.create({ registry: {} }) }, { keepFailedHosts: true });

  const [unlucky, late] = [addresses[417], addresses[499]];
  let release: () => void;
  const searched = new Promise<void>((resolve) => (release = resolve));
  fleet.onStep = async (step) => {
    const { phase, host } = step.command;
    step.note(`${phase} on ${host.address}\n`.repeat(10));
    if (phase === "node-settings" && host.address === late) await searched;
    if (phase === "join-worker" && host.address === unlucky) throw failed({ code: "BROKEN", message: "it broke" });
  };
  const page = await openConsole(`${fleet.url}/#/operations/op`, fleet.caller("ann", "operate"));
  await page.evaluate(`
    window.longestMs = 0;
    new PerformanceObserver((list) => list.getEntries().forEach(({ duration }) => (longestMs = Math.max(longestMs, duration))))
      .observe({ type: "longtask" });
  `);
  const lanes = () => page.locator(".lane button").allInnerTexts();
  await soon(async () => (await lanes()).length).toBe(25);
  await page.getByLabel("Find a host").pressSequentially(late);
  await soon(lanes).toEqual([late]);
  await page.getByRole("button", { name: late }).click();
  await soon(() => page.locator(".steps summary", { hasText: /Running[\d.]+node-settings/ }).count()).toBe(1);
  expect(await page.locator(".steps summary").count()).toBe(phases.length);
  release();

  await soon(() => page.getByText("4,998 of 5,000").count()).toBe(1);
  console.log(`The page's longest task took ${await page.evaluate("longestMs")} ms.`);
  await page.reload();
  await soon(async () => (await lanes())[0]).toBe(unlucky);
  await page.getByText("4,998 of 5,000").waitFor();
  expect(await page.locator(".steps details[open]").innerText()).toContain(`join-worker on ${unlucky}`);
  await page.getByRole("group", { name: "Pages of hosts" }).getByText("1–25 of 500").waitFor();
  expect(await elementsIn(page)).toBeLessThan(1_500);
  expect(await accessibilityFindings(page)).toEqual([]);
});
