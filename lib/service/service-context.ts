import { randomBytes } from "node:crypto";
import { hostname } from "node:os";
import type { Subscription } from "nats";
import { type Bus, connectBus } from "../bus/bus.js";
import { logConnectionEvents } from "../bus/connect-nats.js";
import { openRecords, type Records } from "../bus/records.js";
import { Vault } from "../bus/vault.js";
import { AccessScope } from "../config/access-scope.js";
import type { Settings } from "../config/settings.js";
import type { HostObservation, HostSpec } from "../contracts/types.js";
import { logFailuresTo } from "../errors.js";
import type { Logger } from "../logger.js";
import { Keyring } from "../secrets/keyring.js";
import type { MemoryQuota } from "./memory-quota.js";

/** Tracks the subscriptions on which one copy of a service accepts links, and the calls that it is answering. */
class LinkListeners {
  private readonly offers: Subscription[] = [];
  private readonly calls = new Set<Promise<void>>();

  offer(subscription: Subscription): void {
    this.offers.push(subscription);
  }

  track(call: Promise<void>): void {
    const tracked = call.finally(() => this.calls.delete(tracked));
    this.calls.add(tracked);
  }

  /** Leaves new calls to the other copies, and waits for running ones. Tunnels reopen through another copy. */
  async drain(): Promise<void> {
    for (const offer of this.offers) offer.unsubscribe();
    while (this.calls.size > 0) await Promise.all(this.calls);
  }
}

/** What every service is given. Each service has its own NATS connection, even when several share a process. */
export interface ServiceContext {
  /** Names this copy of the service in results and audit events. */
  instance: string;
  settings: Settings;
  log: Logger;
  bus: Bus;
  keyring: Keyring;
  vault: Vault;
  records: Records;
  links: LinkListeners;
  /** The scope is unlimited, except in the context in which a caller's request is read. */
  accessScope: AccessScope;
  /** This is set only in the context in which a caller's request is read. */
  memoryQuota?: MemoryQuota | undefined;
  /** The public keys that the caller's own settings trust, in that same context. */
  callerKeys?: string | undefined;
  /** Decides whether a look at a host may log in, and learns the outcome. It is set for checks and unasked work. */
  loginGate?: ((host: HostSpec, logIn: () => Promise<HostObservation>) => Promise<HostObservation>) | undefined;
}

export interface RunningService {
  /** Takes no more work and finishes what it has. */
  drain(): Promise<void>;
  close(): Promise<void>;
  isReady?(): boolean;
}

export async function openServiceContext(
  service: string,
  settings: Settings,
  log: Logger,
  connect = connectBus,
): Promise<ServiceContext> {
  const instance = `${service}@${hostname()}/${randomBytes(3).toString("hex")}`;
  const bus = await connect(settings, instance);
  const ownLog = log.child({ service });
  void bus.connection.closed().then(logFailuresTo(log));
  for (const connection of new Set([bus.connection, bus.storeConnection])) void logConnectionEvents(connection, ownLog);
  const keyring = new Keyring(settings.keysFolder);
  const vault = new Vault(bus.buckets.secrets, keyring);
  return {
    instance,
    settings,
    log: ownLog,
    bus,
    keyring,
    vault,
    records: openRecords(bus),
    links: new LinkListeners(),
    accessScope: new AccessScope({}),
  };
}
