// The console in Chromium, used as a person would use it. test/long/console-pages.test.ts looks at every page.
import { subscribe, unsubscribe } from "node:diagnostics_channel";
import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { writeGrants } from "../../lib/config/access-file.js";
import { failed } from "../../lib/errors.js";
import { quote } from "../../lib/shell.js";
import { eventually, SLIPWAY, startProcess, temporaryFolder } from "../service/cli/slipway-process.js";
import { audited, nameOf, pauseAt, until } from "../service/orchestrator/staged-operation.js";
import { accessibilityFindings, logIn, newPage, startBrowser } from "../support/browser.js";
import { consoleFleet, fillInClusterfile, NEWER_IMAGE, OLDER_IMAGE, PASSWORD } from "../support/console-fleet.js";

let browser: Awaited<ReturnType<typeof startBrowser>>;
beforeAll(async () => {
  browser = await startBrowser();
});
afterAll(() => browser?.close());

/** The page fails its test if it throws, breaks its content security policy, or asks another server for anything. */
async function pageOf({ url }, token, route = "") {
  const page = await newPage({ reducedMotion: "reduce" }, browser);
  const faults = [];
  page.on("pageerror", ({ stack }) => faults.push(stack));
  page.on("console", (message) => /Content Security|Trusted/.test(message.text()) && faults.push(message.text()));
  page.on("request", (request) => request.url().startsWith(url) || faults.push(request.url()));
  onTestFinished(() => expect(faults).toEqual([]));
  await logIn(page, `${url}/#/${route}`, token);
  return page;
}

const buttonOf = (page, name) => page.getByRole("button", { name, exact: true });
const stateIs = (page, state) => page.getByRole("status").getByText(state, { exact: true }).waitFor();
const rowsOf = (page) => page.getByRole("rowheader").allInnerTexts();

/** Presses Tab until the element has the focus, and then Enter. */
async function chooseByKeyboard(page, element) {
  await element.waitFor();
  for (let presses = 0; !(await element.evaluate((node) => node === document.activeElement)); presses++) {
    expect(presses, "presses of Tab").toBeLessThan(40);
    await page.keyboard.press("Tab");
  }
  await page.keyboard.press("Enter");
}

test("an operator finds the cluster with the problem, approves a plan, follows it, and finds it in the audit trail", async () => {
  const fleet = await consoleFleet();
  await fleet.install("calm", { nodes: [] });
  const dock = await fleet.install("dock", { nodes: [11], env: ["Zone=east"] });
  dock.machine(dock.at(11)).broken = ["kubelet"];
  await fleet.api.clusters.getCluster({ cluster: "dock" });

  const page = await pageOf(fleet, fleet.caller("ann", "operate"));
  await page.getByRole("row", { name: /^calm Healthy/ }).waitFor();
  expect(await accessibilityFindings(page)).toEqual([]);
  await page.getByLabel("Hide healthy clusters").check();
  await until(async () => expect(await rowsOf(page)).toEqual(["dock"]));
  await chooseByKeyboard(page, page.getByRole("row", { name: /error/ }).getByRole("link", { name: "dock" }));
  await page.getByText("parts of the node are stopped or missing: kubelet").waitFor();
  await page.getByRole("row", { name: new RegExp(`^${dock.at(11)} .*Not ready`) }).waitFor();
  expect(await accessibilityFindings(page)).toEqual([]);

  await chooseByKeyboard(page, page.getByRole("link", { name: "Plan a change" }));
  const clusterfile = dock.clusterfile({ nodes: [11], env: ["Zone=west"] });
  await fillInClusterfile(page, clusterfile.text);
  await chooseByKeyboard(page, buttonOf(page, "Show the plan"));
  const difference = page.getByRole("listitem").filter({ hasText: "spec.env.Zone" });
  expect(await difference.innerText()).toMatch(/changed.*-east\s+\+west/s);
  const { digest } = (await fleet.api.clusters.plan({ apply: { clusterfile } })).plan;
  expect(await page.locator(".digest code").innerText()).toBe(digest);
  expect(await accessibilityFindings(page)).toEqual([]);

  const pause = pauseAt("kubelet 11");
  fleet.onStep = async (step) => {
    await pause.act(nameOf(step.command));
    step.note(`the log of ${step.command.phase}`);
  };
  await chooseByKeyboard(page, buttonOf(page, "Approve and run"));
  await page.locator("summary", { hasText: /Running[\d.]+kubelet/ }).waitFor();
  await stateIs(page, "Running");
  expect(await accessibilityFindings(page)).toEqual([]);
  pause.release();
  await stateIs(page, "Succeeded");
  await chooseByKeyboard(page, page.locator("summary", { hasText: /Succeeded[\d.]+kubelet\d/ }));
  await page.getByText("the log of kubelet", { exact: true }).waitFor();
  expect(dock.machine(dock.at(11)).broken).toBeUndefined();

  await page.getByRole("link", { name: "Audit", exact: true }).click();
  await page.getByLabel("Caller").fill("ann");
  await until(async () =>
    expect(await page.locator("[data-label=Event]").allInnerTexts()).toEqual(["ended", "planned", "requested"]),
  );
  const planned = page.getByRole("row", { name: /planned ann dock/ });
  await planned.locator("summary").click();
  expect(await planned.innerText()).toContain(digest);
  expect(await accessibilityFindings(page)).toEqual([]);

  await planned.getByRole("link", { name: "dock" }).click();
  await buttonOf(page, "Check now").click();
  await page.getByText("The check found no problems").waitFor();
  expect(await page.evaluate("JSON.stringify([localStorage, sessionStorage, document.cookie])")).not.toMatch(
    new RegExp(`slipway_|${PASSWORD}`),
  );
});

test("a viewer cannot approve, a tenant sees only its own clusters, and a removed caller is logged out", async () => {
  const fleet = await consoleFleet();
  const own = await fleet.install("shop-one", { nodes: [], image: OLDER_IMAGE });
  const other = await fleet.install("bank-one", { nodes: [] });
  const limits = { clusters: ["shop-*"] };
  const page = await pageOf(fleet, fleet.caller("vic", "view", limits));
  await until(async () => expect(await rowsOf(page)).toEqual(["shop-one"]));
  expect(await page.getByText("Plan a change").count()).toBe(0);
  const shown = async (route, words) => {
    await page.goto(`${fleet.url}/#/${route}`);
    await page.getByText(words).first().waitFor();
    return page.locator("main").innerText();
  };
  expect(await shown("operations", own.operation)).not.toContain("bank");
  expect(await shown("audit", "requested")).not.toContain("bank");
  expect(await shown("clusters/bank-one", "Cannot load the cluster")).not.toContain(other.subnet);
  expect(await shown(`operations/${other.operation}`, "there is no operation")).not.toContain("bank");
  await shown("plan?cluster=shop-one", "You may not plan or approve changes");

  // The page only leaves the button out. It is the API that refuses, and audits the refusal.
  const upgrade = { cluster: "shop-one", image: NEWER_IMAGE };
  const { digest } = (await fleet.api.clusters.plan({ upgrade })).plan;
  const approval = `import("/code/api.js").then(({ api }) => api.clusters.upgrade(${JSON.stringify({ ...upgrade, planDigest: digest })}))`;
  await expect(page.evaluate(approval)).rejects.toThrow("with the role view: that needs operate");
  expect((await audited(fleet.context)).at(-1).data).toMatchObject({ caller: "vic", outcome: "refused" });

  writeGrants(fleet.context.settings.accessFile, []);
  await page.getByRole("link", { name: "Fleet" }).click();
  await page.getByRole("alert").getByText("The token is not known here").waitFor();

  await logIn(page, `${fleet.url}/#/plan`, fleet.caller("job", "plan", limits));
  await fillInClusterfile(page, own.clusterfile({ nodes: [] }).text);
  await buttonOf(page, "Show the plan").click();
  await page.getByText("The role plan may read this plan, but not approve it").waitFor();
  expect(await buttonOf(page, "Approve and run").count()).toBe(0);
  expect((await fleet.api.operations.listOperations({ cluster: "shop-one" })).operations).toHaveLength(1);
});

const MARKUP = `<img src=x onerror="document.title='run'"><script>document.title='run'</script><b>bold</b>`;

test("only the plan that was read can run; its operation is cancelled and resumed, and a host's markup stays text", async () => {
  const fleet = await consoleFleet();
  const site = await fleet.install("dock", { nodes: [11], image: OLDER_IMAGE });
  const route = "plan?change=upgrade&cluster=dock&digest=sha256:reviewed";
  const page = await pageOf(fleet, fleet.caller("ann", "operate"), route);
  await page.getByLabel("Image", { exact: true }).fill(NEWER_IMAGE);
  await buttonOf(page, "Show the plan").click();
  await page.getByText("The plan's digest is not the expected").waitFor();
  expect(await buttonOf(page, "Approve and run").count()).toBe(0);
  await buttonOf(page, "Edit").click();
  await page.getByLabel("Expected digest").fill("");
  await buttonOf(page, "Show the plan").click();
  await buttonOf(page, "Approve and run").waitFor();
  await fleet.finish((await fleet.api.clusters.scaleUp({ cluster: "dock", nodes: [site.at(12)] })).operation);
  await buttonOf(page, "Approve and run").click();
  await page.getByText("the plan is no longer the one that was approved").waitFor();
  expect((await fleet.api.operations.listOperations({ cluster: "dock" })).operations).toHaveLength(2);

  const pause = pauseAt("rootfs 1");
  fleet.onStep = (step) => pause.act(nameOf(step.command));
  await buttonOf(page, "Plan again").click();
  await buttonOf(page, "Approve and run").click();
  await buttonOf(page, "Cancel…").click();
  await chooseByKeyboard(page, buttonOf(page, "Cancel the operation"));
  await until(async () =>
    expect(await audited(fleet.context, "slipway.audit.dock._.cancel-requested")).toHaveLength(1),
  );
  pause.release();
  await stateIs(page, "Cancelled");

  fleet.onStep = (step) => {
    step.note(`${MARKUP}\u202e`);
    if (nameOf(step.command) === "upgrade-node 11") throw failed({ code: "BROKEN", message: MARKUP, output: MARKUP });
  };
  await buttonOf(page, "Resume").click();
  await stateIs(page, "Failed");
  expect(await page.locator(".steps details[open] .output").innerText()).toBe(`${MARKUP}\\u{202e}`);
  expect(await page.locator(".problems").first().innerText()).toContain(MARKUP);
  expect(await page.locator("main :is(img, script), main b:text('bold')").count()).toBe(0);
  expect(await page.title()).toBe("upgrade of dock: failed · Slipway");
  expect(await accessibilityFindings(page)).toEqual([]);

  fleet.onStep = () => undefined;
  await buttonOf(page, "Resume").click();
  await stateIs(page, "Succeeded");
  const resumed = await audited(fleet.context, "slipway.audit.dock.*.resumed");
  expect(resumed.map(({ data }) => data.caller)).toEqual(["ann", "ann"]);
});

test("another site's page can neither read the console nor act through it", async () => {
  const fleet = await consoleFleet();
  const token = fleet.caller("ann", "administer");
  const own = await pageOf(fleet, token);
  const received = [];
  const site = createServer(({ headers }, response) => {
    received.push(headers);
    response.setHeader("content-type", "text/html").end(`<iframe src="${fleet.url}/"></iframe>`);
  });
  await once(site.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void site.close());

  // The other site is on the same host, where it would get a cookie, and is even given the token.
  const page = await own.context().newPage();
  await page.goto(`http://127.0.0.1:${site.address().port}/`);
  expect(received.flatMap(({ cookie, authorization }) => cookie ?? authorization ?? [])).toEqual([]);
  expect(page.frames()[1].url()).not.toContain(fleet.url);
  // The browser hides the answers from the other site and from its debugger, so they are noted as Node sends them.
  const statuses = [];
  const note = ({ request, response }) => request.url === "/login" && statuses.push(response.statusCode);
  subscribe("http.server.response.finish", note);
  onTestFinished(() => void unsubscribe("http.server.response.finish", note));
  for (const mode of ["cors", "no-cors"]) {
    const init = { method: "POST", mode, body: JSON.stringify({ secret: token }) };
    const sending = page.evaluate(([url, init]) => fetch(url, init), [`${fleet.url}/login`, init]);
    await expect(sending).rejects.toThrow("Failed to fetch");
  }
  await until(() => expect(statuses).toEqual([403, 403]));
  // A site that points its own name at the console is its own origin, and is refused for that name.
  expect((await page.goto(`http://rebound.test:${fleet.server.port}/`)).status()).toBe(403);
});

test("`slipway console` opens a browser that is logged in, and gives another link on Enter", async () => {
  const home = temporaryFolder();
  const opener = join(home, "opener");
  writeFileSync(opener, '#!/bin/sh\nprintf %s "$1" >"$0.new" && mv "$0.new" "$0.url"\n', { mode: 0o755 });
  // script(1) gives the command a terminal.
  const inTerminal = ["script", "-qec", `exec ${SLIPWAY.map(quote).join(" ")} console`, "/dev/null"];
  const command = startProcess(home, inTerminal, { BROWSER: opener });
  const page = await newPage({}, browser);
  await page.goto(await eventually(() => readFileSync(`${opener}.url`, "utf8")), { waitUntil: "commit" });
  await page.getByText("No clusters yet").waitFor();
  expect(page.url()).not.toContain("login");
  await buttonOf(page, "Log out").click();
  await page.getByText("To log in, open the link").waitFor();

  const links = () => command.printed.stdout.match(/http:\S+#login=[\w-]{43}/g);
  command.child.stdin.write("\n");
  await eventually(() => expect(links()).toHaveLength(2));
  await page.goto(links()[1]);
  await buttonOf(page, "Log out").click();
  await page.getByText("To log in, open the link").waitFor();
  await page.goto(links()[1]);
  await page.getByText("This link has been used, or has expired").waitFor();
  command.child.stdin.write("\x03");
  expect((await command.ended).code).toBe(0);
});
