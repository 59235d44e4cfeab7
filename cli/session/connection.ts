import { renameSync, statSync } from "node:fs";
import { hostname, userInfo } from "node:os";
import { join } from "node:path";
import { setTimeout as delay } from "node:timers/promises";
import { readTlsFiles, type Settings } from "../../lib/config/settings.js";
import { failed, messageOf, refused, type SlipwayError } from "../../lib/errors.js";
import { diskFull, isDiskFull } from "../../lib/files.js";
import { type Api, connectApi } from "../../lib/grpc/connect-api.js";
import { keysToSend } from "../../lib/images/trust.js";
import type { Logger } from "../../lib/logger.js";
import { isRunning } from "../output/operation.js";
import { type Guests, networkNamespace, type Visit } from "../server/guests.js";
import { claimHome, Home } from "../server/home.js";

export interface Connection {
  api: Api;
  /** An embedded server resumes an interrupted operation only when asked. */
  embedded: boolean;
  /** Resolves if the server fails. It is set only for a server in this process. */
  crashed?: Promise<SlipwayError>;
  close(): Promise<void>;
}

export interface ConnectionOptions {
  /** Set for a command that may never end and can reconnect. The process that holds the home does not wait for it. */
  endless?: boolean;
  /** Set for the lab's own commands, which reach no host and run outside the lab's network namespace. */
  anyNetworkNamespace?: boolean;
}

type Report = (line: string) => void;

const MAX_LOG_BYTES: number = 16 * 1024 * 1024;

function caller(): string {
  try {
    return `${userInfo().username}@${hostname()}`;
  } catch {
    // Containers often run under an id that has no name.
    return `${process.getuid?.()}@${hostname()}`;
  }
}

/**
 * Connects to the server in the settings, or else to the process that holds the home, or else starts a server in this
 * process.
 */
export async function openConnection(
  settings: Settings,
  options: ConnectionOptions,
  report: Report,
): Promise<Connection> {
  // Another process has settings of its own, and would not know of this command's keys.
  const trustedKeys = keysToSend(settings.trustedKeys);
  if (settings.server) {
    const api = connectApi(settings.server, { ...readTlsFiles(settings), token: settings.token, trustedKeys });
    return { api, embedded: false, close: async () => api.close() };
  }
  const home = new Home(settings.home);
  try {
    const claim = await claimHome(home, report);
    return claim === "locked"
      ? await connectAsHolder(home, settings, report)
      : connectAsGuest(home, claim, options, trustedKeys);
  } catch (error) {
    home.close();
    throw error;
  }
}

function connectAsGuest(
  home: Home,
  { greeting, leave }: Visit,
  options: ConnectionOptions,
  trustedKeys: string | undefined,
): Connection {
  if (greeting.networkNamespace !== networkNamespace() && !options.anyNetworkNamespace) {
    leave();
    throw refused({
      code: "HOME_BUSY",
      message: `process ${greeting.pid} holds ${home.path} from another network namespace, where addresses may mean other hosts`,
      next: "run this command in that namespace (for the lab, with `slipway lab run --`), or wait for the other to end",
    });
  }
  if (options.endless) leave();
  const api = connectApi(`unix:${home.socket("api")}`, { caller: caller(), trustedKeys });
  const close = async (): Promise<void> => {
    api.close();
    leave();
    home.close();
  };
  return { api, embedded: greeting.mode === "embedded", close };
}

async function openLog(home: Home, settings: Settings): Promise<Logger> {
  const { createLogger } = await import("../../lib/logger.js");
  const file = join(home.path, "slipway.log");
  try {
    if ((statSync(file, { throwIfNoEntry: false })?.size ?? 0) > MAX_LOG_BYTES) renameSync(file, `${file}.1`);
    return createLogger(settings.logLevel, file);
  } catch (error) {
    if (isDiskFull(error)) throw diskFull(home.path);
    const message = `the log cannot be written: ${messageOf(error)}`;
    throw failed({ code: "HOME_UNUSABLE", file, message, next: "remove it, or make it a file that you may write" });
  }
}

async function connectAsHolder(home: Home, settings: Settings, report: Report): Promise<Connection> {
  const { startHomeServer } = await import("../server/home-server.js");
  const log = await openLog(home, settings);
  const server = await startHomeServer(home, settings, { mode: "embedded", addresses: [], log, report });
  const api = connectApi(`unix:${home.socket("api")}`, { caller: caller() });
  const close = async (): Promise<void> => {
    try {
      await Promise.race([serveGuests(server.guests, api, report), server.crashed]);
    } finally {
      api.close();
      await server.stop().finally(() => home.close());
    }
  };
  return { api, embedded: true, crashed: server.crashed, close };
}

/** Keeps serving while a guest is connected, or has left an operation running that a new guest may want to cancel. */
async function serveGuests(guests: Guests, api: Api, report: Report): Promise<void> {
  if (guests.arrivals === 0) return;
  const waiting = "Waiting for other slipway commands that use this command's embedded server";
  const notice = setTimeout(report, 1_000, waiting);
  try {
    for (;;) {
      await guests.allLeft();
      const { operations } = await api.operations.listOperations({ cluster: "", pageSize: 0, pageToken: "" });
      if (operations.some((operation) => isRunning(operation) && !operation.interrupted)) await delay(500);
      else if (guests.count === 0) return;
    }
  } finally {
    clearTimeout(notice);
  }
}
