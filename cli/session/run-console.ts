import { spawn } from "node:child_process";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as delay } from "node:timers/promises";
import { pathToFileURL } from "node:url";
import { sha256 } from "../../lib/digest.js";
import { readIfPresent } from "../../lib/files.js";
import { findTool } from "../../lib/programs.js";
import { serveConsole } from "../console/serve-console.js";
import { type Access, type Login, newSecret, notLoggedIn } from "../console/sessions.js";
import { untilInterrupted } from "./local-endpoint.js";
import type { Session } from "./session.js";

const LINK_MINUTES = 10;
const PRESENCE_CHECK_MS = 2_000;

/** Logs in whoever brings a link's code, as the user who runs the command. A code works once, and not for long. */
class LoginLinks implements Login {
  readonly method = "link";
  /** When each code expires, by its digest. */
  private readonly unused = new Map<string, number>();

  constructor(private readonly session: Session) {}

  /** The code is in the fragment, which a browser sends to no server and no proxy. */
  issue(origin: string): string {
    const code = newSecret();
    this.unused.set(sha256(code), Date.now() + LINK_MINUTES * 60_000);
    return `${origin}/#login=${code}`;
  }

  accessFor(code: string): Access {
    const expiresAt = this.unused.get(sha256(code)) ?? 0;
    this.unused.delete(sha256(code));
    if (expiresAt < Date.now())
      throw notLoggedIn("this link has been used, or has expired", "press Enter in `slipway console` for a new one");
    return { api: () => this.session.api, close: () => undefined };
  }
}

function browserOpener(): string | undefined {
  const { BROWSER, DISPLAY, WAYLAND_DISPLAY } = process.env;
  if (BROWSER) return BROWSER;
  if (process.platform === "darwin") return findTool("open");
  return DISPLAY || WAYLAND_DISPLAY ? findTool("xdg-open") : undefined;
}

/** Every user of a machine can read command lines, so the browser is given a private file that leads to the link. */
function openInBrowser(opener: string, link: string, report: (line: string) => void): void {
  const folder = mkdtempSync(join(tmpdir(), "slipway-console-"));
  process.once("exit", () => rmSync(folder, { recursive: true, force: true }));
  const file = join(folder, "login.html");
  const page = `<!doctype html><title>Slipway</title><meta http-equiv="refresh" content="0;url=${link}">`;
  writeFileSync(file, page, { mode: 0o600 });
  // A browser outlives this command, and must not keep its credentials.
  const env = Object.fromEntries(Object.entries(process.env).filter(([name]) => !name.startsWith("SLIPWAY_")));
  spawn(opener, [pathToFileURL(file).href], { stdio: "ignore", detached: true, env })
    .on("error", () => report(`Cannot run ${opener}, so open the link yourself.`))
    .unref();
}

/** Linux lists the process's group and the terminal's foreground group third and sixth after the command's name. */
function isInForeground(): boolean {
  const fields = readIfPresent("/proc/self/stat")?.split(") ").at(-1)?.split(" ") ?? [];
  return fields[2] === fields[5];
}

/**
 * Calls `listener` for each press of Enter, and returns a function that stops. A background job is stopped if it reads
 * its terminal, and would then hold up every command that uses its embedded server.
 */
function onEnter(listener: () => void): () => void {
  const follow = (): void => void (isInForeground() ? process.stdin.resume() : process.stdin.pause());
  process.stdin.pause().on("data", listener);
  process.on("SIGCONT", follow);
  follow();
  return () => {
    process.off("SIGCONT", follow);
    process.stdin.off("data", listener).pause();
  };
}

/** An embedded server may belong to another command, and end with it. This command then starts its own. */
function keepConnected(session: Session, stopped: AbortSignal): Promise<void> {
  return session.reconnecting(async (markConnected) => {
    while (!stopped.aborted) {
      await session.api.operations.getCaller({});
      markConnected();
      await delay(PRESENCE_CHECK_MS, undefined, { signal: stopped }).catch(() => undefined);
    }
  });
}

/** Serves the console on loopback until Ctrl-C, with the command's own connection and credentials. */
export async function runConsole(session: Session, { port, open }: { port: number; open: boolean }): Promise<void> {
  const { output } = session;
  const { name, role } = await session.api.operations.getCaller({});
  const login = new LoginLinks(session);
  const server = await serveConsole({ address: `127.0.0.1:${port}`, login });
  const url = `http://127.0.0.1:${server.port}`;
  const link = login.issue(url);
  output.result({ url, link }, [
    `The console is at ${url} until Ctrl-C. This link logs in once, as ${name} (${role}), within ${LINK_MINUTES} minutes:`,
    `  ${link}`,
  ]);
  const opener = open && browserOpener();
  if (opener) openInBrowser(opener, login.issue(url), output.note);
  const stopReading = process.stdin.isTTY ? onEnter(() => output.print([`  ${login.issue(url)}`])) : undefined;
  if (stopReading) output.note("Press Enter for another link.");

  session.adviceOnLeaving = "see `slipway op list` for an operation that was running, and resume it";
  const stopped = new AbortController();
  const interrupted = untilInterrupted(session).then(() => stopped.abort());
  try {
    await (session.embedded ? keepConnected(session, stopped.signal) : interrupted);
    if (session.embedded) output.note("Stopping. Any running operation finishes first, unless you press Ctrl-C again.");
  } finally {
    stopReading?.();
    server.close();
  }
}
