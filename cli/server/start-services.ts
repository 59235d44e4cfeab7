import { setTimeout as delay } from "node:timers/promises";
import { connectBus } from "../../lib/bus/bus.js";
import { isAccessFileDamaged, readGrants } from "../../lib/config/access-file.js";
import type { Settings } from "../../lib/config/settings.js";
import type { Logger } from "../../lib/logger.js";
import { openServiceContext, type RunningService, type ServiceContext } from "../../lib/service/service-context.js";
import { connectAgentBus } from "./agent-bus.js";
import { checkKeys } from "./pool-keys.js";
import type { ServiceName } from "./service-names.js";

export interface Listening {
  addresses: string[];
  mode: "embedded" | "server" | "sole-server";
}

export interface Services extends RunningService {
  /** The orchestrator's port for each address. */
  ports: number[];
  /** Returns whether NATS answers every service now, and every service can receive its commands. */
  isConnected(): Promise<boolean>;
}

const FLUSH_MS = 2_000;

type Started = RunningService & { ports?: number[] };

// Each service is loaded only by a process that runs it.
const STARTERS: Record<ServiceName, (context: ServiceContext, listening: Listening) => Promise<Started>> = {
  "host-agent": async (context) => (await import("../../services/host-agent/index.js")).startHostAgent(context),
  registry: async (context) => (await import("../../services/registry/index.js")).startRegistry(context),
  kube: async (context, { mode }) => {
    const { loadClient, startKube } = await import("../../services/kube/index.js");
    // A server loads the Kubernetes client now, so that its first caller need not wait for that.
    if (mode !== "embedded") await loadClient();
    return startKube(context);
  },
  orchestrator: async (context, listening) =>
    (await import("../../services/orchestrator/index.js")).startOrchestrator(context, listening),
};

/** Starts the services in the order given. They stop in reverse order. */
export async function startServices(
  names: readonly ServiceName[],
  given: Settings,
  log: Logger,
  listening: Listening,
): Promise<Services> {
  const settings = withUsersSshAgent(given, listening.mode);
  const contexts: ServiceContext[] = [];
  const started: Started[] = [];
  const isConnected = (): Promise<boolean> => {
    const flushed = Promise.all(
      contexts.map(({ bus }) => Promise.all([bus.connection.flush(), bus.storeConnection.flush()])),
    );
    return Promise.race([
      flushed.then(
        () => started.every((service) => service.isReady?.() ?? true),
        () => false,
      ),
      delay(FLUSH_MS, false, { ref: false }),
    ]);
  };
  const close = async (): Promise<void> => {
    for (const service of started.toReversed()) await service.close();
    // This flushes the last answers. It gives up if NATS is gone.
    await isConnected();
    await Promise.all(contexts.map(({ bus }) => bus.connection.close()));
  };
  try {
    const isStandaloneAgent = names.join() === "host-agent";
    let poolsWithSecrets: string[] | undefined;
    for (const name of names) {
      const context = await openServiceContext(name, settings, log, isStandaloneAgent ? connectAgentBus : connectBus);
      contexts.push(context);
      // A standalone host agent may not list the secrets. It decrypts a secret before it encrypts any, so it creates no
      // key.
      poolsWithSecrets ??= isStandaloneAgent ? [] : await checkKeys(context, listening.mode !== "server");
      context.keyring.expectKeysOf(poolsWithSecrets);
      started.push(await STARTERS[name](context, listening));
    }
  } catch (error) {
    await close();
    throw error;
  }
  const drain = async (): Promise<void> => {
    // The running steps finish first, since they may need the links.
    for (const service of started.toReversed()) await service.drain();
    await Promise.all(contexts.map(({ links }) => links.drain()));
  };
  return { ports: started.flatMap(({ ports }) => ports ?? []), drain, close, isConnected };
}

/**
 * Falls back on the ssh-agent of the user who started the services, as long as nobody else can call them. Other callers
 * must not get that user's keys merely because SSH_AUTH_SOCK was inherited.
 */
function withUsersSshAgent(settings: Settings, mode: Listening["mode"]): Settings {
  const { accessFile } = settings;
  const { SSH_AUTH_SOCK: usersAgent } = process.env;
  if (settings.sshAgent || !usersAgent || mode === "server") return settings;
  return {
    ...settings,
    // This is decided at each login, since callers can be added while a server runs.
    get sshAgent(): string {
      const isOwnersAlone =
        mode === "embedded" || (!isAccessFileDamaged(accessFile) && readGrants(accessFile).length === 0);
      return isOwnersAlone ? usersAgent : "";
    },
  };
}
