import { constants } from "node:os";
import type { Settings } from "../../lib/config/settings.js";
import { badInput, refused, type SlipwayError } from "../../lib/errors/slipway-error.js";
import { createLogger, type Logger } from "../../lib/logging/logger.js";
import type { Output } from "../output/output.js";
import { claimHome } from "./claim-home.js";
import { Home } from "./home.js";
import { startHomeServer } from "./home-server.js";
import { SERVICE_NAMES, type ServiceName } from "./service-names.js";
import { startServices } from "./start-services.js";

interface Server {
  ports: number[];
  crashed?: Promise<SlipwayError>;
  stop(): Promise<void>;
}

const DEFAULT_LISTEN = "127.0.0.1:7420";

/** The first SIGTERM or SIGINT lets running work finish; the second leaves it to be resumed. */
export async function runServer(output: Output, service: ServiceName | "all", settings: Settings): Promise<void> {
  const log = createLogger(settings.logLevel);
  let stopping = false;
  const stopAsked = new Promise<undefined>((resolve) => {
    const onSignal = (signal: NodeJS.Signals): void => {
      if (stopping) process.exit(128 + constants.signals[signal]);
      stopping = true;
      log.info({ signal }, "stopping");
      resolve(undefined);
    };
    process.on("SIGTERM", onSignal).on("SIGINT", onSignal);
  });

  const addresses = [settings.listen || DEFAULT_LISTEN];
  const server = settings.natsUrl
    ? await startOnSharedNats(service, settings, addresses, log)
    : await startOnOwnNats(service, settings, addresses, log);
  const ready = { service, port: server.ports[0] };
  log.info(ready, "ready");
  output.result(ready, []);

  const crash = await Promise.race([stopAsked, server.crashed ?? stopAsked]);
  if (crash) throw crash;
  await server.stop();
  log.info("stopped");
}

async function startOnSharedNats(
  service: ServiceName | "all",
  settings: Settings,
  addresses: string[],
  log: Logger,
): Promise<Server> {
  const names = service === "all" ? SERVICE_NAMES : [service];
  const services = await startServices(names, settings, log, { addresses, mode: "server" });
  return { ports: services.ports, stop: () => services.drain().finally(services.close) };
}

async function startOnOwnNats(
  service: ServiceName | "all",
  settings: Settings,
  addresses: string[],
  log: Logger,
): Promise<Server> {
  if (service !== "all") {
    const next = "give --nats-url or SLIPWAY_NATS_URL, or run `slipway serve all`";
    throw badInput({
      code: "BAD_SETTING",
      message: `the ${service} service needs a NATS server to meet the others on`,
      next,
    });
  }
  const report = (line: string): void => log.info(line);
  const home = new Home(settings.home);
  const claim = await claimHome(home, report);
  if (claim === "locked") return startHomeServer(home, settings, { mode: "sole-server", addresses, log, report });
  claim.leave();
  throw refused({
    code: "HOME_BUSY",
    message: `process ${claim.greeting.pid} already serves ${home.path}`,
    next: "wait for it to end, or give this server a SLIPWAY_HOME of its own",
  });
}
