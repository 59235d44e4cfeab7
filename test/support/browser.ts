// Real Chromium, driven by Playwright, and axe-core's accessibility rules.
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { writeFile } from "node:fs/promises";
import { createRequire } from "node:module";
import { join } from "node:path";
import { type Browser, type BrowserContextOptions, chromium, type Page } from "playwright-core";
import { onTestFinished } from "vitest";
import { cached } from "../../lib/cache.js";
import { type Suite, unpackPackages } from "../../lib/download/debian-packages.js";
import { findTool, runTool } from "../../lib/programs.js";

const FLAGS = [
  ...["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"],
  ...["--disable-component-update", "--disable-sync", "--no-proxy-server"],
  // No name is ever looked up. Those under .test stand for other sites, which a test serves on loopback.
  "--host-resolver-rules=MAP *.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost",
];
const PACKAGES = ["chromium-headless-shell", "fonts-inter", "fonts-dejavu-core"];
const TIMEOUT_MS = 60_000;

/** Unpacks Debian's Chromium into Slipway's cache, with those of its libraries that this machine lacks. */
async function unpackChromium(): Promise<{ executablePath: string; env: Record<string, string> }> {
  const suite = /^VERSION_CODENAME=(\w+)/m.exec(readFileSync("/etc/os-release", "utf8"))?.[1] as Suite;
  const folder = await cached("test-chromium", { suite, PACKAGES }, async (into) => {
    const simulated = await runTool("apt-get", ["--simulate", "--no-install-recommends", "install", ...PACKAGES]);
    const missing = [...simulated.matchAll(/^Inst (\S+)/gm)].map(([, name]) => name);
    await unpackPackages(suite, [...new Set([...PACKAGES, ...missing])], into);
    const fonts = PACKAGES.slice(1).map((name) => `<dir prefix="relative">${name}</dir>`);
    const cache = '<cachedir prefix="xdg">fontconfig</cachedir>';
    await writeFile(join(into, "fonts.conf"), `<fontconfig>${fonts.join("")}${cache}</fontconfig>`);
  });
  const triplet = `${process.arch === "arm64" ? "aarch64" : "x86_64"}-linux-gnu`;
  const libraries = readdirSync(folder)
    .flatMap((name) =>
      [`lib/${triplet}`, `usr/lib/${triplet}`, `usr/lib/${triplet}/pulseaudio`].map((path) => join(folder, name, path)),
    )
    .filter((path) => existsSync(path));
  // Chromium looks for its data beside its program, which Debian ships in another package.
  const whole = await cached("test-chromium-program", { folder }, async (into) => {
    for (const name of ["chromium-common", "chromium-headless-shell"])
      await runTool("cp", ["-al", `${join(folder, name, "usr/lib/chromium")}/.`, into]);
  });
  const env = { LD_LIBRARY_PATH: libraries.join(":"), FONTCONFIG_FILE: join(folder, "fonts.conf") };
  return { executablePath: join(whole, "chromium-headless-shell"), env };
}

/** Starts the `chromium` on the PATH, or else Debian's. */
export async function startBrowser(): Promise<Browser> {
  const installed = findTool("chromium");
  const { executablePath, env } = installed ? { executablePath: installed, env: {} } : await unpackChromium();
  return chromium.launch({ executablePath, args: FLAGS, env: { ...process.env, ...env } });
}

/** A page with empty storage, which is closed when the test ends. Without a browser, one is started for it. */
export async function newPage(options: BrowserContextOptions = {}, shared?: Browser): Promise<Page> {
  const browser = shared ?? (await startBrowser());
  const context = await browser.newContext({ viewport: { width: 1280, height: 800 }, locale: "en-GB", ...options });
  context.setDefaultTimeout(TIMEOUT_MS);
  onTestFinished(() => (shared ? context.close() : browser.close()));
  return context.newPage();
}

export async function logIn(page: Page, url: string, token: string): Promise<void> {
  await page.goto(url);
  await page.getByLabel("Token").fill(token);
  await page.getByRole("button", { name: "Log in" }).click();
  await page.getByRole("button", { name: "Log out" }).waitFor();
}

/** Opens a server's console in a new browser, as the caller who has this token. */
export async function openConsole(url: string, token: string, options: BrowserContextOptions = {}): Promise<Page> {
  const page = await newPage(options);
  await logIn(page, url, token);
  return page;
}

const AXE = readFileSync(createRequire(import.meta.url).resolve("axe-core/axe.min.js"), "utf8");

/** Every rule of axe-core that the page breaks, however slightly, with the elements that break it. */
export async function accessibilityFindings(page: Page): Promise<string[]> {
  // The debugger's own evaluation is not subject to the page's content security policy.
  if (!(await page.evaluate("'axe' in window"))) await page.evaluate(AXE);
  const { violations } = await page.evaluate("axe.run({ resultTypes: ['violations'], preload: false })");
  return violations.flatMap(({ id, impact, nodes }) =>
    nodes.map(({ target, failureSummary }) => `${id} (${impact}) at ${target}: ${failureSummary}`),
  );
}
