import { readFileSync } from "node:fs";
import { homedir } from "node:os";
import { dirname, join, resolve } from "node:path";
import convict from "convict";
import { badInput, messageOf } from "../errors.js";
import { decodeText } from "../files.js";
import { isPoolName } from "../names.js";
import { parseDeadlines } from "./deadlines.js";

export interface Settings {
  home: string;
  server: string;
  logLevel: string;
  natsUrl: string;
  natsToken: string;
  natsUser: string;
  natsPassword: string;
  /** The NATS user for JetStream, if JetStream is in another account. Its password is `natsPassword`. */
  natsStoreUser: string;
  /** The subject prefix under which a host agent's account imports JetStream's API. */
  natsApiPrefix: string;
  natsServer: string;
  natsReplicas: number;
  listen: string;
  imageListen: string;
  /** The URL at which other services reach `imageListen`, if that differs. */
  imageUrl: string;
  statusListen: string;
  token: string;
  tlsCa: string;
  tlsCert: string;
  tlsKey: string;
  accessFile: string;
  keysFolder: string;
  apiRate: number;
  pools: string[];
  slots: number;
  shareLayers: boolean;
  sshAgent: string;
  /** Deadlines in the form that `parseDeadlines` reads. */
  deadlines: string;
  retrySeconds: number;
  /** Null leaves the audit stream's retention unchanged. */
  auditRetentionDays: number | null;
  /** An operation is pruned this many days after it ends. 0 means no limit. */
  operationRetentionDays: number;
  /** At most this many operations are kept for each cluster. 0 means no limit. */
  operationsKept: number;
}

convict.addFormat({
  name: "pool-list",
  coerce: (text: string) => text.split(",").map((pool) => pool.trim()),
  validate(pools: unknown) {
    if (!Array.isArray(pools) || pools.length === 0 || !pools.every((pool) => isPoolName(String(pool)))) {
      throw new Error("must be pool names of letters, digits, - and _ that do not start with _, separated by commas");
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

convict.addFormat({
  name: "true-or-false",
  coerce: (text: string) => (/^(true|false)$/.test(text) ? text === "true" : text),
  validate(value: unknown) {
    if (typeof value !== "boolean") throw new Error("must be true or false");
  },
});

convict.addFormat({ name: "deadlines", validate: (value: unknown) => void parseDeadlines(String(value)) });

convict.addFormat({
  name: "host-port",
  validate(value: unknown) {
    if (!/^(|\S+:\d{1,5})$/.test(String(value))) throw new Error("must be HOST:PORT");
  },
});

convict.addFormat({
  name: "https-origin",
  validate(value: unknown) {
    if (!/^(|https:\/\/[^\s/@]+)$/.test(String(value))) throw new Error("must be https://HOST:PORT");
  },
});

convict.addFormat({
  name: "token",
  validate(value: unknown) {
    if (!/^[\w-]*$/.test(String(value))) throw new Error("must be a token as `slipway access add` prints it");
  },
});

const PATHS = ["tlsCa", "tlsCert", "tlsKey", "accessFile", "keysFolder"] as const;

/** Paths in the file are relative to its folder, so that the folder can be copied anywhere. */
function readSettingsFile(file: string): Partial<Settings> {
  let settings: Partial<Settings>;
  try {
    settings = { ...JSON.parse(decodeText(readFileSync(file))) };
  } catch (error) {
    // The parser's own message could quote a password.
    throw error instanceof SyntaxError ? new Error(`${file} is not JSON`) : error;
  }
  for (const name of PATHS) if (settings[name]) settings[name] = resolve(dirname(file), settings[name]);
  return settings;
}

export const SETTINGS_SCHEMA: convict.Schema<Settings> = {
  home: { env: "SLIPWAY_HOME", format: String, default: "" },
  server: { env: "SLIPWAY_SERVER", format: String, default: "" },
  logLevel: { env: "SLIPWAY_LOG_LEVEL", format: ["debug", "info", "warn", "error", "silent"], default: "info" },
  natsUrl: { env: "SLIPWAY_NATS_URL", format: String, default: "" },
  natsToken: { env: "SLIPWAY_NATS_TOKEN", format: String, default: "", sensitive: true },
  natsUser: { env: "SLIPWAY_NATS_USER", format: String, default: "" },
  natsPassword: { env: "SLIPWAY_NATS_PASSWORD", format: String, default: "", sensitive: true },
  natsStoreUser: { format: String, default: "" },
  natsApiPrefix: { format: String, default: "" },
  natsServer: { env: "SLIPWAY_NATS_SERVER", format: String, default: "" },
  natsReplicas: { env: "SLIPWAY_NATS_REPLICAS", format: "positive-integer", default: 1 },
  listen: { env: "SLIPWAY_LISTEN", format: "host-port", default: "" },
  imageListen: { env: "SLIPWAY_IMAGE_LISTEN", format: "host-port", default: "127.0.0.1:0" },
  imageUrl: { env: "SLIPWAY_IMAGE_URL", format: "https-origin", default: "" },
  statusListen: { env: "SLIPWAY_STATUS_LISTEN", format: "host-port", default: "" },
  token: { env: "SLIPWAY_TOKEN", format: "token", default: "", sensitive: true },
  tlsCa: { env: "SLIPWAY_TLS_CA", format: String, default: "" },
  tlsCert: { env: "SLIPWAY_TLS_CERT", format: String, default: "" },
  tlsKey: { env: "SLIPWAY_TLS_KEY", format: String, default: "" },
  accessFile: { env: "SLIPWAY_ACCESS_FILE", format: String, default: "" },
  keysFolder: { env: "SLIPWAY_KEYS_FOLDER", format: String, default: "" },
  apiRate: { env: "SLIPWAY_API_RATE", format: "positive-integer", default: 100 },
  pools: { env: "SLIPWAY_POOLS", format: "pool-list", default: ["default"] },
  slots: { env: "SLIPWAY_SLOTS", format: "positive-integer", default: 32 },
  shareLayers: { env: "SLIPWAY_SHARE_LAYERS", format: "true-or-false", default: true },
  sshAgent: { env: "SLIPWAY_SSH_AGENT", format: String, default: "" },
  deadlines: { env: "SLIPWAY_DEADLINES", format: "deadlines", default: "" },
  retrySeconds: { env: "SLIPWAY_RETRY_SECONDS", format: "count", default: 300 },
  auditRetentionDays: { env: "SLIPWAY_AUDIT_RETENTION_DAYS", format: "count", nullable: true, default: null },
  operationRetentionDays: { env: "SLIPWAY_OPERATION_RETENTION_DAYS", format: "count", default: 90 },
  operationsKept: { env: "SLIPWAY_OPERATIONS_KEPT", format: "count", default: 100 },
};

/** Flags override the environment, which overrides the JSON file. */
export function loadSettings(
  flags: Partial<Record<keyof Settings, string>> = {},
  file = process.env.SLIPWAY_CONFIG,
): Settings {
  try {
    const config = convict(SETTINGS_SCHEMA, { args: [] });
    if (file) config.load(readSettingsFile(file));
    for (const [name, value] of Object.entries(flags)) {
      if (value !== undefined) config.set(name, value);
    }
    const settings = config.validate({ allowed: "strict" }).getProperties();
    if (Boolean(settings.tlsCert) !== Boolean(settings.tlsKey)) throw new Error("tlsCert and tlsKey go together");
    const home = resolve(settings.home || join(homedir(), ".slipway"));
    const { accessFile, keysFolder } = settings;
    return {
      ...settings,
      home,
      accessFile: accessFile || join(home, "access.json"),
      keysFolder: keysFolder || join(home, "keys"),
    };
  } catch (error) {
    throw badInput({
      code: "BAD_SETTING",
      message: messageOf(error),
      next: "correct the flag, the SLIPWAY_ variable or the settings file",
    });
  }
}
