import { randomBytes } from "node:crypto";
import { hostname } from "node:os";
import { join } from "node:path";
import { type Bus, connectBus } from "../bus/bus.js";
import type { Settings } from "../config/settings.js";
import { LinkDesk } from "../link/link-desk.js";
import type { Logger } from "../logging/logger.js";
import { Keyring } from "../secrets/keyring.js";
import { Vault } from "../secrets/vault.js";
import { openRecords, type Records } from "../state/records.js";

/** What every service is given. Each has a connection of its own, even when they share a process. */
export interface ServiceContext {
  /** Names this copy of the service in results and audit events. */
  instance: string;
  settings: Settings;
  log: Logger;
  bus: Bus;
  keyring: Keyring;
  vault: Vault;
  records: Records;
  links: LinkDesk;
}

export interface RunningService {
  /** Takes no more work and finishes what it has. */
  drain(): Promise<void>;
  close(): Promise<void>;
}

export async function openServiceContext(service: string, settings: Settings, log: Logger): Promise<ServiceContext> {
  const instance = `${service}@${hostname()}/${randomBytes(3).toString("hex")}`;
  const bus = await connectBus(settings, instance);
  const keyring = new Keyring(join(settings.home, "keys"));
  const vault = new Vault(bus.buckets.secrets, keyring);
  return {
    instance,
    settings,
    log: log.child({ service }),
    bus,
    keyring,
    vault,
    records: openRecords(bus),
    links: new LinkDesk(),
  };
}
