import { existsSync } from "node:fs";
import { rm } from "node:fs/promises";
import { join } from "node:path";
import type { Settings } from "../../lib/config/settings.js";
import { locateNatsServer } from "../../lib/download/locate-nats-server.js";
import { failed, messageOf, SlipwayError } from "../../lib/errors.js";
import { diskFull, isDiskFull, isOutOfRoom } from "../../lib/files.js";
import type { Logger } from "../../lib/logger.js";
import { type Greeting, Guests } from "./guests.js";
import type { Home } from "./home.js";
import { requireIntactHome, writeInventory } from "./home-inventory.js";
import { SERVICE_NAMES } from "./service-names.js";
import { type NatsServer, startNatsServer } from "./start-nats-server.js";
import { startServices } from "./start-services.js";

/** `intact-or-empty` also accepts a home whose store was removed in preparation for `state restore`. */
export type HomeCheck = "intact" | "intact-or-empty" | "none";

const DISK_CHECK_INTERVAL_MS = 1_000;
/** An upload that fills the disk fails and frees its space within this many checks, which must not stop the server. */
const FULL_CHECKS_BEFORE_FAILING = 3;
/** These are nats-server's words for ENOSPC and EDQUOT. */
const NO_SPACE: RegExp = /no space left on device|disk quota exceeded/;

export function ownSettings(settings: Settings, { url, token }: Pick<NatsServer, "url" | "token">): Settings {
  return { ...settings, natsUrl: url, natsToken: token, natsUser: "", natsStoreUser: "", natsReplicas: 1 };
}

/** nats-server is stopped by its first message that fails to be stored. This also ends a server that is idle. */
function watchForFullDisk(folder: string, onFull: () => void): NodeJS.Timeout {
  let fullChecks = 0;
  return setInterval(() => {
    fullChecks = isOutOfRoom(folder) ? fullChecks + 1 : 0;
    if (fullChecks >= FULL_CHECKS_BEFORE_FAILING) onFull();
  }, DISK_CHECK_INTERVAL_MS).unref();
}

function explain(error: unknown, home: string): unknown {
  if (isDiskFull(error) || isOutOfRoom(home)) return diskFull(home);
  if (error instanceof SlipwayError || !(error instanceof Error && "path" in error)) return error;
  return failed({
    code: "HOME_UNUSABLE",
    file: String(error.path),
    message: `this part of the home cannot be used: ${messageOf(error)}`,
    next: "correct its type, owner and permissions, or put it back from a backup of the home",
  });
}

/** This process must hold the home's lock. Damaged files and a full disk are refused. */
export async function startHomeNats(
  home: Home,
  { natsServer, keysFolder }: Settings,
  report: (line: string) => void,
  check: HomeCheck = "intact",
): Promise<NatsServer> {
  const folder = join(home.path, "nats");
  const program = await locateNatsServer(natsServer, report);
  let nats: NatsServer;
  try {
    if (isOutOfRoom(home.path)) throw diskFull(home.path);
    if (check === "intact" || (check === "intact-or-empty" && existsSync(folder)))
      requireIntactHome(home.path, keysFolder);
    nats = await startNatsServer(program, folder, home.lockDescriptor);
  } catch (error) {
    throw explain(error, home.path);
  }
  let hasFailed = false;
  let watcher: NodeJS.Timeout | undefined;
  const crashed = new Promise<SlipwayError>((resolve) => {
    const fail = (error: SlipwayError): void => {
      hasFailed = true;
      resolve(error);
    };
    void nats.crashed.then((error) => fail(NO_SPACE.test(error.message) ? diskFull(home.path) : error));
    watcher = watchForFullDisk(home.path, () => fail(diskFull(home.path)));
  });
  const stop = async (): Promise<void> => {
    clearInterval(watcher);
    await nats.stop();
    // If no new list is written, the next start checks every file instead.
    if (!hasFailed && !isOutOfRoom(home.path)) writeInventory(home.path, keysFolder);
  };
  return { ...nats, crashed, stop };
}

export interface HomeServer {
  guests: Guests;
  /** The port of each entry of `addresses`. */
  ports: number[];
  crashed: Promise<SlipwayError>;
  isConnected(): Promise<boolean>;
  /** Admits no more guests, waits for the current ones and for running operations, and stops. */
  stop(): Promise<void>;
}

export interface HomeServerOptions {
  mode: Greeting["mode"];
  /** The addresses to listen on, besides the home's own socket. */
  addresses: string[];
  log: Logger;
  report(line: string): void;
}

/** Starts a nats-server and the four services, for a home whose lock this process holds. */
export async function startHomeServer(home: Home, settings: Settings, options: HomeServerOptions): Promise<HomeServer> {
  const { mode, addresses, log, report } = options;
  await Promise.all([home.socket("api"), home.socket("guests")].map((left) => rm(left, { force: true })));
  const nats = await startHomeNats(home, settings, report);
  try {
    const own = ownSettings(settings, nats);
    const listening = { mode, addresses: [...addresses, `unix:${home.socket("api")}`] };
    const services = await Promise.race([
      startServices(SERVICE_NAMES, own, log, listening),
      nats.crashed.then((error) => Promise.reject(error)),
    ]);
    const guests = new Guests(mode);
    await guests.admit(home.socket("guests"));
    const windDown = async (): Promise<void> => {
      guests.admitNoMore();
      await guests.allLeft();
      await services.drain();
      await services.close();
    };
    return {
      guests,
      ports: services.ports.slice(0, addresses.length),
      crashed: nats.crashed,
      isConnected: services.isConnected,
      async stop(): Promise<void> {
        // Without NATS the services could never finish.
        await Promise.race([windDown(), nats.crashed]).finally(nats.stop);
      },
    };
  } catch (error) {
    await nats.stop();
    throw error;
  }
}
