import { spawn } from "node:child_process";
import { randomBytes } from "node:crypto";
import { chmod, mkdir, open, readdir, readFile, rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { setTimeout as delay } from "node:timers/promises";
import { failed, type SlipwayError } from "../../lib/errors.js";
import { packagePath } from "../../lib/package-path.js";
import { runTool } from "../../lib/programs.js";

export interface NatsServer {
  url: string;
  token: string;
  /** Settles only if the server ends without `stop`. */
  crashed: Promise<SlipwayError>;
  stop(): Promise<void>;
}

const START_TIMEOUT_MS = 120_000;
export const NATS_GUARD: string = packagePath("cli/server/guard-nats-server.sh");

// This wrapper stops nats-server when its standard input closes. That is a pipe from the parent, which the kernel
// closes however the parent ends.
const TETHER = `exec 4<&0
"$@" 4<&- &
server=$!
{ read -r _ <&4; kill "$server"; } 3>&- &
watcher=$!
wait "$server"
kill "$watcher" 2>/dev/null
wait`;

/**
 * Runs a private nats-server with its store in `folder`, for no longer than this process lives.
 * The server inherits `lockDescriptor`, so a lock on that file lasts until the store is closed.
 */
export async function startNatsServer(program: string, folder: string, lockDescriptor?: number): Promise<NatsServer> {
  const token = randomBytes(32).toString("hex");
  const portsFolder = join(folder, "ports");
  await rm(portsFolder, { recursive: true, force: true });
  await mkdir(portsFolder, { recursive: true, mode: 0o700 });
  await chmod(folder, 0o700);
  await writeFile(join(folder, "server.conf"), renderConfig(token, await canSyncAlways(program)), { mode: 0o600 });

  const logFile = join(folder, "server.log");
  const log = await open(logFile, "w", 0o600);
  // A command must not wait for free space. Its caller refuses a full disk instead.
  const guarded = ["/bin/sh", NATS_GUARD, ".", "0", program, "--config", join(folder, "server.conf")];
  // The server is detached, so that Ctrl-C reaches only the parent, which still needs the server while it shuts down.
  const tether = spawn("/bin/sh", ["-c", TETHER, "slipway-tether", ...guarded], {
    cwd: folder,
    detached: true,
    stdio: ["pipe", "pipe", log.fd, lockDescriptor ?? "ignore"],
  });
  let guardsReason = "";
  tether.stdout?.on("data", (text: Buffer) => (guardsReason += text));
  let state: "running" | "stopping" | "ended" = "running";
  const ended = new Promise<void>((resolve) => tether.once("close", () => resolve()).once("error", () => resolve()));
  const crashed = new Promise<SlipwayError>((resolve) => {
    void ended.then(() => {
      if (state === "running") resolve(explain(guardsReason.trim() || "nats-server stopped unexpectedly", logFile));
      state = "ended";
    });
  });
  const stop = (): Promise<void> => {
    if (state === "running") state = "stopping";
    tether.stdin?.destroy();
    return ended;
  };
  await log.close();

  const deadline = Date.now() + START_TIMEOUT_MS;
  while (state === "running" && Date.now() < deadline) {
    const url = await readUrl(portsFolder);
    if (url) return { url, token, crashed, stop };
    await delay(10);
  }
  await stop();
  throw await explain("nats-server did not start", logFile);
}

/**
 * Paths are relative, so that no folder name needs quoting. Without a limit for the store, nats-server would derive one
 * from the space that is free at its start.
 */
function renderConfig(token: string, syncAlways: boolean): string {
  return [
    'listen: "127.0.0.1:-1"',
    'ports_file_dir: "ports"',
    `authorization { token: "${token}", timeout: 30 }`,
    `jetstream { store_dir: "store", max_file_store: 1TB${syncAlways ? ", sync_interval: always" : ""} }`,
    "",
  ].join("\n");
}

/** Releases before 2.10 reject the setting. */
async function canSyncAlways(program: string): Promise<boolean> {
  return !/\bv?2\.\d\.\d/.test(await runTool(program, ["--version"]));
}

/** The server writes its ports file once it accepts clients. */
async function readUrl(portsFolder: string): Promise<string | undefined> {
  const [file] = await readdir(portsFolder);
  const text = file ? await readFile(join(portsFolder, file), "utf8").catch(() => "") : "";
  return /"(nats:\/\/[^"]+)"/.exec(text)?.[1];
}

async function explain(message: string, logFile: string): Promise<SlipwayError> {
  const log = await readFile(logFile, "utf8").catch(() => "");
  const output = log.trim().split("\n").slice(-8).join("\n");
  return failed({ code: "NATS_SERVER_FAILED", message, output, next: `read ${logFile}, then run the command again` });
}

/** Finds the server that another process runs in `folder`. Only the folder's owner can read its token. */
export async function runningNatsServer(folder: string): Promise<Pick<NatsServer, "url" | "token">> {
  const [, token = ""] = /token: "(\w+)"/.exec(await readFile(join(folder, "server.conf"), "utf8")) ?? [];
  return { url: (await readUrl(join(folder, "ports"))) ?? "", token };
}
