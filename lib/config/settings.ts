import { homedir } from "node:os";
import { join, resolve } from "node:path";
import convict from "convict";
import { badInput, messageOf } from "../errors/slipway-error.js";
import { parseDeadlines } from "../steps/deadlines.js";

export interface Settings {
  home: string;
  server: string;
  logLevel: string;
  natsUrl: string;
  natsToken: string;
  natsServer: string;
  natsReplicas: number;
  listen: string;
  imageListen: string;
  pools: string[];
  slots: number;
  sshAgent: string;
  /** As `parseDeadlines` reads them. */
  deadlines: string;
  retrySeconds: number;
  /** Null leaves the stream as it is. */
  auditRetentionDays: number | null;
}

convict.addFormat({
  name: "pool-list",
  coerce: (text: string) => text.split(",").map((pool) => pool.trim()),
  validate(pools: unknown) {
    if (!Array.isArray(pools) || pools.length === 0 || !pools.every((pool) => /^[\w-]{1,63}$/.test(String(pool)))) {
      throw new Error("must be pool names of letters, digits, - and _, separated by commas");
    }
  },
});

convict.addFormat({
  name: "positive-integer",
  coerce: Number,
  validate(value: unknown) {
    if (!Number.isInteger(value) || Number(value) < 1) throw new Error("must be a whole number above 0");
  },
});

convict.addFormat({
  name: "count",
  coerce: (text: string) => (/^\d+$/.test(text) ? Number(text) : text),
  validate(value: unknown) {
    if (!Number.isInteger(value) || Number(value) < 0 || Number(value) > 99_999) {
      throw new Error("must be a whole number from 0 to 99999");
    }
  },
});

convict.addFormat({ name: "deadlines", validate: (value: unknown) => void parseDeadlines(String(value)) });

convict.addFormat({
  name: "host-port",
  validate(value: unknown) {
    if (!/^(|\S+:\d{1,5})$/.test(String(value))) throw new Error("must be HOST:PORT");
  },
});

const schema: convict.Schema<Settings> = {
  home: { env: "SLIPWAY_HOME", format: String, default: "" },
  server: { env: "SLIPWAY_SERVER", format: String, default: "" },
  logLevel: { env: "SLIPWAY_LOG_LEVEL", format: ["debug", "info", "warn", "error", "silent"], default: "info" },
  natsUrl: { env: "SLIPWAY_NATS_URL", format: String, default: "" },
  natsToken: { env: "SLIPWAY_NATS_TOKEN", format: String, default: "", sensitive: true },
  natsServer: { env: "SLIPWAY_NATS_SERVER", format: String, default: "" },
  natsReplicas: { env: "SLIPWAY_NATS_REPLICAS", format: "positive-integer", default: 1 },
  listen: { env: "SLIPWAY_LISTEN", format: "host-port", default: "" },
  imageListen: { env: "SLIPWAY_IMAGE_LISTEN", format: "host-port", default: "127.0.0.1:0" },
  pools: { env: "SLIPWAY_POOLS", format: "pool-list", default: ["default"] },
  slots: { env: "SLIPWAY_SLOTS", format: "positive-integer", default: 32 },
  sshAgent: { env: "SSH_AUTH_SOCK", format: String, default: "" },
  deadlines: { env: "SLIPWAY_DEADLINES", format: "deadlines", default: "" },
  retrySeconds: { env: "SLIPWAY_RETRY_SECONDS", format: "count", default: 300 },
  auditRetentionDays: { env: "SLIPWAY_AUDIT_RETENTION_DAYS", format: "count", nullable: true, default: null },
};

/** Flags beat the environment, which beats the JSON file. */
export function loadSettings(flags: Partial<Record<keyof Settings, string>> = {}, file?: string): Settings {
  try {
    const config = convict(schema, { args: [] });
    if (file) config.loadFile(file);
    for (const [name, value] of Object.entries(flags)) {
      if (value !== undefined) config.set(name, value);
    }
    const settings = config.validate({ allowed: "strict" }).getProperties();
    return { ...settings, home: resolve(settings.home || join(homedir(), ".slipway")) };
  } catch (error) {
    throw badInput({
      code: "BAD_SETTING",
      message: messageOf(error),
      next: "correct the flag, the SLIPWAY_ variable or the settings file",
    });
  }
}
