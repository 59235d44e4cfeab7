import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, vi } from "vitest";
import { packagePath } from "../../../lib/package-path.js";

export const SLIPWAY = [process.execPath, packagePath("dist/cli/main.js")];
export const CLUSTERFILE = packagePath("test/fixtures/clusterfiles/full.yaml");

export const eventually = <T>(check: () => T | Promise<T>) => vi.waitFor(check, { timeout: 60_000, interval: 25 });

export function temporaryFolder() {
  const folder = mkdtempSync(join(tmpdir(), "slipway-cli-"));
  onTestFinished(async () => {
    // The nats-server of a killed CLI still writes its store while it stops.
    await eventually(() => expect(processesOf(join(folder, "nats"))).toEqual([]));
    rmSync(folder, { recursive: true, force: true });
  });
  return folder;
}

/** In a process group of its own, as a shell would start it. */
export function startProcess(home: string, [program = "", ...args]: string[], env: NodeJS.ProcessEnv = {}) {
  const inherited = Object.entries(process.env).filter(([name]) => !/^SLIPWAY_(?!CACHE|NATS_SERVER)/.test(name));
  const child = spawn(program, args, {
    // A server must not dial the hosts of a fixture's clusters.
    env: { ...Object.fromEntries(inherited), SLIPWAY_HOME: home, SLIPWAY_CHECK_EVERY: "0", ...env },
    detached: true,
  });
  const printed = { stdout: "", stderr: "" };
  child.stdout.setEncoding("utf8").on("data", (text) => (printed.stdout += text));
  child.stderr.setEncoding("utf8").on("data", (text) => (printed.stderr += text));
  const ended = once(child, "close").then(([code]) => ({ code, ...printed }));
  onTestFinished(async () => {
    child.kill("SIGKILL");
    await ended;
  });
  return {
    child,
    printed,
    ended,
    pressCtrlC: () => process.kill(-Number(child.pid), "SIGINT"),
    prints: (text: string) =>
      eventually(() => {
        const all = printed.stdout + printed.stderr;
        if (!all.includes(text)) throw new Error(`"${text}" is not in:\n${all}`);
      }),
  };
}

export const start = (home: string, ...args: string[]) => startProcess(home, [...SLIPWAY, ...args]);
export const run = (home: string, ...args: string[]) => start(home, ...args).ended;

/** The processes whose command line names something in this home: its nats-server and that server's tether. */
export function processesOf(home: string) {
  if (!home) throw new Error("An empty home would match every process of the machine.");
  const commandOf = (pid: string) => {
    try {
      return readFileSync(`/proc/${pid}/cmdline`, "utf8").split("\0");
    } catch {
      return [];
    }
  };
  return readdirSync("/proc")
    .filter((name) => /^\d+$/.test(name))
    .map((pid) => ({ pid: Number(pid), argv: commandOf(pid) }))
    .filter(({ argv }) => argv.some((word) => word.startsWith(`${home}/`)));
}
