import type { AddressInfo } from "node:net";
import { constants } from "node:os";
import { setTimeout as delay } from "node:timers/promises";
import { connectNats } from "../../lib/bus/connect-nats.js";
import { isAccessFileDamaged } from "../../lib/config/access-file.js";
import type { Settings } from "../../lib/config/settings.js";
import { badInput, codeOf, refused, type SlipwayError } from "../../lib/errors.js";
import { CONSOLE_API_ADDRESS } from "../../lib/grpc/service-definition.js";
import { createLogger, type Logger } from "../../lib/logger.js";
import type { Output } from "../output/output.js";
import { claimHome, Home } from "./home.js";
import { startHomeServer } from "./home-server.js";
import { SERVICE_NAMES, type ServiceName } from "./service-names.js";
import { startServices } from "./start-services.js";

interface Server {
  ports: number[];
  crashed?: Promise<SlipwayError>;
  isConnected(): Promise<boolean>;
  stop(): Promise<void>;
}

const DEFAULT_LISTEN = "127.0.0.1:7420";

/**
 * Runs the services until a signal. The first SIGTERM or SIGINT lets running work finish. The second exits at once, and
 * that work is resumed later.
 */
export async function runServer(output: Output, names: ServiceName[], settings: Settings): Promise<void> {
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

  let server: Server | undefined;
  const whyNotReady = async (): Promise<string | undefined> => {
    if (!server || stopping) return stopping ? "stopping" : "starting";
    if (names.includes("orchestrator") && isAccessFileDamaged(settings.accessFile))
      return "the access file is damaged or unreadable, so every caller is refused";
    return (await server.isConnected()) ? undefined : "NATS does not answer, or does not deliver commands";
  };
  const status = settings.statusListen
    ? await (await import("./status-server.js")).serveStatus(settings.statusListen, whyNotReady)
    : undefined;
  // The processes of a deployment may share their settings, so one without an orchestrator ignores this one.
  const webConsole =
    settings.consoleListen && names.includes("orchestrator")
      ? await (await import("../console/offer-console.js")).offerConsole(settings, () => server?.ports[1])
      : undefined;
  if (settings.natsUrl && !(await awaitNats(settings, log, () => stopping))) return;
  server = await start(names, settings, log);
  const service = names.length === SERVICE_NAMES.length ? "all" : names.join();
  const statusPort = (status?.address() as AddressInfo | undefined)?.port;
  const ready = { service, port: server.ports[0], statusPort, consolePort: webConsole?.port };
  log.info(ready, "ready");
  output.result(ready, []);

  const crash = await Promise.race([stopAsked, server.crashed ?? stopAsked]);
  if (crash) throw crash;
  await server.stop();
  webConsole?.close();
  log.info("stopped");
}

const NOT_UP_YET: string[] = ["CONNECTION_REFUSED", "TIMEOUT", "ENOTFOUND", "EAI_AGAIN", "EHOSTUNREACH", "ENETUNREACH"];

/** At boot NATS may start after Slipway. Any other failure is left for the start to report. Returns false after a signal. */
async function awaitNats(settings: Settings, log: Logger, isStopping: () => boolean): Promise<boolean> {
  for (let attempt = 0; !isStopping(); attempt++) {
    try {
      await (await connectNats(settings, "waiting")).close();
      return true;
    } catch (error) {
      if (!(error instanceof Error) || !NOT_UP_YET.includes(String(codeOf(error.cause)))) return true;
      if (attempt % 30 === 0) log.warn({ reason: error.message }, "waiting for NATS");
      await delay(1000);
    }
  }
  return false;
}

async function start(names: ServiceName[], settings: Settings, log: Logger): Promise<Server> {
  const addresses = [settings.listen || DEFAULT_LISTEN, ...(settings.consoleListen ? [CONSOLE_API_ADDRESS] : [])];
  if (settings.natsUrl) {
    const services = await startServices(names, settings, log, { addresses, mode: "server" });
    return { ...services, stop: () => services.drain().finally(services.close) };
  }
  if (names.length < SERVICE_NAMES.length) {
    const next = "give --nats-url or SLIPWAY_NATS_URL, or run `slipway serve all`";
    throw badInput({
      code: "BAD_SETTING",
      message: `the ${names[0]} service needs a NATS server to communicate with the other services`,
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
