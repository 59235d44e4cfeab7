import { rm } from "node:fs/promises";
import type { Settings } from "../../lib/config/settings.js";
import type { SlipwayError } from "../../lib/errors.js";
import type { Logger } from "../../lib/logger.js";
import { type Greeting, Guests } from "./guests.js";
import type { Home } from "./home.js";
import { ownSettings, startHomeNats } from "./home-nats.js";
import { SERVICE_NAMES } from "./service-names.js";
import { startServices } from "./start-services.js";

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
