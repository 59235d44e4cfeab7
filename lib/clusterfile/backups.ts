import {
  DEFAULT_REGION,
  ENDPOINT_ADVICE,
  endpointFault,
  formatS3Url,
  isAccessKeyId,
  isRegionName,
  parseS3Url,
  S3_URL_ADVICE,
} from "../cluster/backup-place.js";
import type { BackupSettings } from "../contracts/types.js";
import { parseDuration } from "../duration.js";
import { show } from "../messages.js";
import { isLoopback } from "../network.js";
import { RECIPIENT_ADVICE } from "../secrets/age-recipient.js";
import type { Field } from "./field.js";
import { type LocalSource, readSecret } from "./local-source.js";
import { readIssuerCa } from "./oidc.js";
import { readRecipient } from "./snapshots.js";

const INVALID = "INVALID_BACKUPS";
const USUAL_KEPT = 14;
const YEAR_SECONDS: number = 365 * 86_400;
const INTERVAL_ADVICE = "write a time from 1m to 1y, such as 6h";

const FIELDS = [
  ...(["to", "every", "keep", "recipients", "withRegistry"] as const),
  ...(["endpoint", "region", "virtualHosted", "ca", "caFile"] as const),
  ...(["accessKeyId", "accessKeyIdEnv", "accessKeyIdFile"] as const),
  ...(["secretAccessKey", "secretAccessKeyEnv", "secretAccessKeyFile"] as const),
];

type Fields = Record<(typeof FIELDS)[number], Field>;

/** Without the client's variables, as in `validate`, a placeholder stays in the text, and its value is unknown. */
const isUnfilled = (text: string, local: LocalSource | undefined): boolean => !local && /\(\(\w+\)\)/.test(text);

function readFolder(field: Field, local: LocalSource | undefined): string {
  const text = field.requiredText(S3_URL_ADVICE);
  const path = parseS3Url(text);
  // The text is not quoted, since some tools accept keys in such a URL.
  if (text && !path && !isUnfilled(text, local)) field.error(INVALID, "is not the URL of a bucket", S3_URL_ADVICE);
  return path ? formatS3Url(path) : "";
}

function readEndpoint(field: Field, virtualHosted: boolean, local: LocalSource | undefined): string {
  const text = field.requiredText(ENDPOINT_ADVICE);
  if (!text || isUnfilled(text, local)) return "";
  const fault = endpointFault(text, { virtualHosted });
  if (fault) {
    field.error(INVALID, fault, ENDPOINT_ADVICE);
    return "";
  }
  const { origin, protocol, hostname } = new URL(text);
  if (protocol === "http:" && !isLoopback(hostname))
    field.warn(
      "BACKUPS_WITHOUT_TLS",
      "has no TLS, so whoever is on the way to it can replace a backup with a forged one",
      "use https://, with `caFile` for a private CA",
    );
  return origin;
}

/** There is no default, so that neither the server's nor the operator's own cloud identity is used by accident. */
function readKey(fields: Fields, name: "accessKeyId" | "secretAccessKey", local: LocalSource | undefined): string {
  const [text, env, file] = [fields[name], fields[`${name}Env`], fields[`${name}File`]];
  if (!env.given && !file.scalar && !text.scalar)
    text.missing(`name a variable with ${name}Env, or a file with ${name}File`);
  return readSecret({ text, env, file }, local);
}

function readStorage(
  fields: Fields,
  local: LocalSource | undefined,
): Omit<BackupSettings, "to" | "everySeconds" | "keep" | "recipients" | "withRegistry"> {
  const virtualHosted = fields.virtualHosted.flag(false);
  const storage = {
    endpoint: readEndpoint(fields.endpoint, virtualHosted, local),
    region: fields.region.text() || DEFAULT_REGION,
    virtualHosted,
    ca: readIssuerCa(fields.ca, fields.caFile, local),
    accessKeyId: readKey(fields, "accessKeyId", local),
    secretAccessKey: readKey(fields, "secretAccessKey", local),
  };
  const { region, accessKeyId } = storage;
  if (!isRegionName(region) && !isUnfilled(region, local))
    fields.region.error(INVALID, `cannot be ${show(region)}`, "write a name such as eu-central-1");
  if (accessKeyId && !isAccessKeyId(accessKeyId))
    fields.accessKeyId.error(INVALID, "holds a space, a comma or a slash", "check that the two keys are not swapped");
  return storage;
}

export function readBackups(field: Field, local: LocalSource | undefined): BackupSettings | undefined {
  // A mistyped key is an error, or the user would believe that the cluster has backups.
  const fields = field.section(FIELDS, { strict: true, secret: true });
  if (!field.given) return undefined;
  const { every, keep, recipients } = fields;
  const [interval, count] = [every.requiredText(INTERVAL_ADVICE), keep.text()];
  const everySeconds = parseDuration(interval) ?? 0;
  if (interval && (everySeconds < 60 || everySeconds > YEAR_SECONDS))
    every.error(INVALID, `cannot be ${show(interval)}`, INTERVAL_ADVICE);
  if (count && !/^[1-9]\d{0,3}$/.test(count))
    keep.error(INVALID, `cannot be ${show(count)}`, "write a number from 1 to 9999");
  const listed = recipients.list();
  if (listed.length === 0) recipients.missing(RECIPIENT_ADVICE);
  return {
    to: readFolder(fields.to, local),
    everySeconds,
    keep: Number(count) || USUAL_KEPT,
    recipients: listed.map(readRecipient),
    withRegistry: fields.withRegistry.flag(false),
    ...readStorage(fields, local),
  };
}
