import { readFileSync } from "node:fs";
import { homedir } from "node:os";
import { dirname, join, resolve } from "node:path";
import convict from "convict";
import { parseDuration } from "../duration.js";
import { badInput, messageOf, type SlipwayError } from "../errors.js";
import { decodeText } from "../files.js";
import { isPoolName } from "../names.js";
import { parseDeadlines } from "./deadlines.js";

/** Defines a format. `coerce` converts the text of a flag or a variable before it is checked. */
function addFormat(
  name: string,
  rule: string,
  isValid: (value: unknown) => boolean,
  coerce?: (text: string) => unknown,
): void {
  const validate = (value: unknown): void => {
    if (!isValid(value)) throw new Error(`must be ${rule}`);
  };
  convict.addFormat({ name, validate, coerce });
}

const isWhole = (value: unknown): value is number => Number.isInteger(value);

addFormat(
  "pool-list",
  "pool names of letters, digits, - and _ that do not start with _, separated by commas",
  (pools) => Array.isArray(pools) && pools.length > 0 && pools.every((pool) => isPoolName(String(pool))),
  (text) => text.split(",").map((pool) => pool.trim()),
);
addFormat("positive-integer", "a whole number above 0", (value) => isWhole(value) && value >= 1, Number);
addFormat(
  "count",
  "a whole number from 0 to 99999",
  (value) => isWhole(value) && value >= 0 && value <= 99_999,
  (text) => (/^\d+$/.test(text) ? Number(text) : text),
);
addFormat(
  "true-or-false",
  "true or false",
  (value) => typeof value === "boolean",
  (text) => (/^(true|false)$/.test(text) ? text === "true" : text),
);
addFormat(
  "check-interval",
  "a time of at most 1d, such as 5m, or 0 for no checks",
  (value) => (parseDuration(String(value)) ?? Number.POSITIVE_INFINITY) <= 86_400,
);
addFormat("host-port", "HOST:PORT", (value) => /^(|\S+:\d{1,5})$/.test(String(value)));
addFormat("https-origin", "https://HOST:PORT", (value) => /^(|https:\/\/[^\s/@]+)$/.test(String(value)));
addFormat("token", "a token as `slipway access add` prints it", (value) => /^[\w-]*$/.test(String(value)));
convict.addFormat({ name: "deadlines", validate: (value: unknown) => void parseDeadlines(String(value)) });

const PATHS = ["tlsCa", "tlsCert", "tlsKey", "accessFile", "keysFolder", "trustedKeys"] as const;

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

export const SETTINGS_SCHEMA = {
  home: { env: "SLIPWAY_HOME", format: String, default: "" },
  server: { env: "SLIPWAY_SERVER", format: String, default: "" },
  logLevel: { env: "SLIPWAY_LOG_LEVEL", format: ["debug", "info", "warn", "error", "silent"], default: "info" },
  natsUrl: { env: "SLIPWAY_NATS_URL", format: String, default: "" },
  natsToken: { env: "SLIPWAY_NATS_TOKEN", format: String, default: "", sensitive: true },
  natsUser: { env: "SLIPWAY_NATS_USER", format: String, default: "" },
  natsPassword: { env: "SLIPWAY_NATS_PASSWORD", format: String, default: "", sensitive: true },
  /** The NATS user for JetStream, if JetStream is in another account. Its password is `natsPassword`. */
  natsStoreUser: { format: String, default: "" },
  /** The subject prefix under which a host agent's account imports JetStream's API. */
  natsApiPrefix: { format: String, default: "" },
  natsServer: { env: "SLIPWAY_NATS_SERVER", format: String, default: "" },
  natsReplicas: { env: "SLIPWAY_NATS_REPLICAS", format: "positive-integer", default: 1 },
  listen: { env: "SLIPWAY_LISTEN", format: "host-port", default: "" },
  imageListen: { env: "SLIPWAY_IMAGE_LISTEN", format: "host-port", default: "127.0.0.1:0" },
  /** The URL at which other services reach `imageListen`, if that differs. */
  imageUrl: { env: "SLIPWAY_IMAGE_URL", format: "https-origin", default: "" },
  statusListen: { env: "SLIPWAY_STATUS_LISTEN", format: "host-port", default: "" },
  consoleListen: { env: "SLIPWAY_CONSOLE_LISTEN", format: "host-port", default: "" },
  /** The URL under which a proxy offers the console. */
  consoleUrl: { env: "SLIPWAY_CONSOLE_URL", format: "https-origin", default: "" },
  token: { env: "SLIPWAY_TOKEN", format: "token", default: "", sensitive: true },
  tlsCa: { env: "SLIPWAY_TLS_CA", format: String, default: "" },
  tlsCert: { env: "SLIPWAY_TLS_CERT", format: String, default: "" },
  tlsKey: { env: "SLIPWAY_TLS_KEY", format: String, default: "" },
  accessFile: { env: "SLIPWAY_ACCESS_FILE", format: String, default: "" },
  keysFolder: { env: "SLIPWAY_KEYS_FOLDER", format: String, default: "" },
  /** A file of public keys. If it is set, an image must be signed by one of them. */
  trustedKeys: { env: "SLIPWAY_TRUSTED_KEYS", format: String, default: "" },
  apiRate: { env: "SLIPWAY_API_RATE", format: "positive-integer", default: 100 },
  pools: { env: "SLIPWAY_POOLS", format: "pool-list", default: ["default"] },
  slots: { env: "SLIPWAY_SLOTS", format: "positive-integer", default: 32 },
  shareLayers: { env: "SLIPWAY_SHARE_LAYERS", format: "true-or-false", default: true },
  sshAgent: { env: "SLIPWAY_SSH_AGENT", format: String, default: "" },
  /** Deadlines in the form that `parseDeadlines` reads. */
  deadlines: { env: "SLIPWAY_DEADLINES", format: "deadlines", default: "" },
  retrySeconds: { env: "SLIPWAY_RETRY_SECONDS", format: "count", default: 300 },
  /** How often a server checks each cluster, in the form that `parseDuration` reads. */
  checkEvery: { env: "SLIPWAY_CHECK_EVERY", format: "check-interval", default: "5m" },
  /** Null leaves the audit stream's retention unchanged. */
  auditRetentionDays: { env: "SLIPWAY_AUDIT_RETENTION_DAYS", format: "count", nullable: true, default: null },
  /** An operation is pruned this many days after it ends. 0 means no limit. */
  operationRetentionDays: { env: "SLIPWAY_OPERATION_RETENTION_DAYS", format: "count", default: 90 },
  /** At most this many operations are kept for each cluster. 0 means no limit. */
  operationsKept: { env: "SLIPWAY_OPERATIONS_KEPT", format: "count", default: 100 },
};

type Schema = typeof SETTINGS_SCHEMA;
/** Each setting has the type of its default. One that is unset by default is a number. */
export type Settings = {
  [Name in keyof Schema]: Schema[Name]["default"] extends null ? number | null : Schema[Name]["default"];
};

/** Flags override the environment, which overrides the JSON file. */
export function loadSettings(
  flags: Partial<Record<keyof Settings, string>> = {},
  file = process.env.SLIPWAY_CONFIG,
): Settings {
  try {
    const config = convict<Settings>(SETTINGS_SCHEMA, { args: [] });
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

/** The contents of the files, in PEM. Without `ca`, the system's CAs are trusted. */
export interface TlsFiles {
  ca?: string | undefined;
  cert?: string | undefined;
  key?: string | undefined;
}

export function readTlsFiles({ tlsCa, tlsCert, tlsKey }: Pick<Settings, "tlsCa" | "tlsCert" | "tlsKey">): TlsFiles {
  const read = (file: string): string | undefined => {
    try {
      return file ? readFileSync(file, "utf8") : undefined;
    } catch (error) {
      throw badInput({
        code: "BAD_SETTING",
        file,
        message: messageOf(error),
        next: "correct tlsCa, tlsCert or tlsKey",
      });
    }
  };
  return { ca: read(tlsCa), cert: read(tlsCert), key: read(tlsKey) };
}

export const needsTls = (what: string): SlipwayError =>
  badInput({
    code: "TLS_NEEDED",
    message: `${what} is not on loopback, so it needs TLS`,
    next: "set tlsCert and tlsKey; `slipway credentials` makes them",
  });
