import { createHash, createHmac } from "node:crypto";
import { lookup } from "node:dns";
import type { IncomingMessage } from "node:http";
import type { LookupFunction } from "node:net";
import { Readable } from "node:stream";
import { isMetadataAddress } from "../cluster/backup-place.js";
import type { BackupSettings } from "../contracts/types.js";
import { sha256 } from "../digest.js";
import { codeOf, failed, messageOf, type SlipwayError, transient } from "../errors.js";
import { sendOnce } from "../http.js";

/** How to reach S3-compatible storage. Nothing is ever taken from the environment or from a metadata service. */
export type S3Access = Pick<
  BackupSettings,
  "endpoint" | "region" | "virtualHosted" | "ca" | "accessKeyId" | "secretAccessKey"
> & { sessionToken?: string | undefined };

export interface S3Request {
  /** What the request is for, as it follows "cannot" in an error. */
  purpose: string;
  method: "GET" | "PUT" | "POST" | "DELETE";
  bucket: string;
  key?: string;
  query?: Record<string, string>;
  body?: Uint8Array;
  signal?: AbortSignal | undefined;
}

export const NOT_IN_BUCKET = "NOT_IN_BUCKET";

// A page of a listing, the largest answer that is read whole, has 1,000 keys of at most 1 KiB.
const LARGEST_ANSWER_BYTES: number = 4 * 1024 * 1024;
const QUOTED_CHARACTERS = 200;

/** Signature Version 4 leaves fewer characters as they are than `encodeURIComponent` does. */
const encode = (text: string): string =>
  encodeURIComponent(text).replace(/[!'()*]/g, (each) => `%${each.charCodeAt(0).toString(16).toUpperCase()}`);

/** The path and the query are in the canonical form that the signature covers. */
export function urlOf({ endpoint, virtualHosted }: S3Access, { bucket, key = "", query = {} }: S3Request): URL {
  const url = new URL(endpoint);
  if (virtualHosted) url.hostname = `${bucket}.${url.hostname}`;
  url.pathname = [...(virtualHosted ? [] : [bucket]), ...(key ? key.split("/") : [])].map(encode).join("/");
  const pairs = Object.entries(query).sort(([a], [b]) => (a < b ? -1 : 1));
  url.search = pairs.map(([name, value]) => `${encode(name)}=${encode(value)}`).join("&");
  return url;
}

/** Returns a request's headers, signed with Signature Version 4. The signature covers the body too. */
export function signedHeaders(access: S3Access, request: S3Request, now: Date): Record<string, string> {
  const [{ method, body }, url] = [request, urlOf(access, request)];
  const [time, bodyDigest] = [now.toISOString().replace(/[-:]|\.\d+/g, ""), sha256(body ?? "")];
  // The signature lists the headers in this, alphabetical, order. A bucket with Object Lock demands the MD5.
  const headers = {
    ...(body && { "content-md5": createHash("md5").update(body).digest("base64") }),
    host: url.host,
    "x-amz-content-sha256": bodyDigest,
    "x-amz-date": time,
    ...(access.sessionToken && { "x-amz-security-token": access.sessionToken }),
  };
  const names = Object.keys(headers).join(";");
  const lines = Object.entries(headers).map(([name, value]) => `${name}:${value}`);
  const canonical = [method, url.pathname, url.search.slice(1), ...lines, "", names, bodyDigest].join("\n");
  const scope = [time.slice(0, 8), access.region, "s3", "aws4_request"];
  const signature = [...scope, ["AWS4-HMAC-SHA256", time, scope.join("/"), sha256(canonical)].join("\n")]
    .reduce(
      (key, text) => createHmac("sha256", key).update(text).digest(),
      Buffer.from(`AWS4${access.secretAccessKey}`),
    )
    .toString("hex");
  const credential = [access.accessKeyId, ...scope].join("/");
  const authorization = `AWS4-HMAC-SHA256 Credential=${credential}, SignedHeaders=${names}, Signature=${signature}`;
  return { ...headers, authorization };
}

/** The addresses are judged as the connection is made, since a name can change after its Clusterfile was checked. */
const lookUpStorage: LookupFunction = (name, options, done) =>
  lookup(name, options, (error, found, family) => {
    const addresses = typeof found === "string" ? [found] : (found ?? []).map(({ address }) => address);
    const refusal = addresses.some(isMetadataAddress) && new Error(`${name} has a link-local or a metadata address`);
    done(error ?? (refusal || null), found, family);
  });

const ENTITIES: Record<string, string> = { amp: "&", lt: "<", gt: ">", quot: '"', apos: "'", "#34": '"', "#39": "'" };

/** Returns the contents of each element with this name. S3 nests no element in another of the same name. */
export const elementsIn = (xml: string, name: string): string[] =>
  xml
    .split(`<${name}>`)
    .slice(1)
    .flatMap((rest) => (rest.includes(`</${name}>`) ? rest.slice(0, rest.indexOf(`</${name}>`)) : []));

export const textIn = (xml: string, name: string): string =>
  (elementsIn(xml, name)[0] ?? "").replace(/&(#?\w{2,4});/g, (written, entity: string) =>
    Object.hasOwn(ENTITIES, entity) ? (ENTITIES[entity] ?? "") : written,
  );

export function unreachable({ endpoint }: S3Access, { purpose }: S3Request, error: unknown): SlipwayError {
  const isOfTls = /CERT|SIGNATURE|TLS|SSL|EPROTO/.test(String(codeOf(error)));
  // The error of a name with several addresses has no message.
  const message = `cannot ${purpose} at ${endpoint}: ${messageOf(error).trim() || codeOf(error)}`;
  const next = isOfTls
    ? "check the endpoint, and give a private CA as `caFile` in spec.backups, or with --ca-file"
    : "check the endpoint, and that the storage is running";
  return (isOfTls ? failed : transient)({ code: "BUCKET_UNREACHABLE", message, next }).causedBy(error);
}

const ADVICE: [errors: RegExp, next: string][] = [
  [/^NoSuchBucket$/, "create the bucket, or correct its name"],
  [/^NoSuchKey$/, "see `slipway backup list`"],
  [/^(InvalidAccessKeyId|SignatureDoesNotMatch|ExpiredToken|InvalidToken)$/, "correct the access key"],
  [/^AccessDenied$/, "let the access key list the bucket, and get, put and delete objects and abort uploads in it"],
  [/^RequestTimeTooSkewed$/, "correct the clock of this machine or of the storage"],
  [/Redirect|^AuthorizationHeaderMalformed$|^HTTP 3/, "give the bucket's own endpoint and region"],
];

/** Only S3's own error fields are quoted, since the endpoint may be any service that the server can reach. */
export function refusal({ endpoint }: S3Access, { purpose }: S3Request, status: number, xml: string): SlipwayError {
  const [error = ""] = elementsIn(xml, "Error");
  const name = /^[\w.]{1,64}$/.exec(textIn(error, "Code"))?.[0] ?? `HTTP ${status}`;
  const words = textIn(error, "Message").replace(/\p{C}/gu, " ").slice(0, QUOTED_CHARACTERS);
  const isTransient = status >= 500 || status === 429 || /^(InternalError|SlowDown|RequestTimeout)$/.test(name);
  return (isTransient ? transient : failed)({
    code: /^NoSuch(Key|Upload)$/.test(name) ? NOT_IN_BUCKET : "BUCKET_REFUSED",
    message: `cannot ${purpose} at ${endpoint}: ${name}${words && ` (${words})`}`,
    next: ADVICE.find(([errors]) => errors.test(name))?.[1] ?? "check the endpoint, and read the storage's log",
  });
}

export async function readAnswer(access: S3Access, request: S3Request, response: IncomingMessage): Promise<string> {
  const chunks: Buffer[] = [];
  let size = 0;
  try {
    for await (const chunk of response) {
      size += chunk.length;
      if (size > LARGEST_ANSWER_BYTES) throw new Error("the answer is too long for one of S3");
      chunks.push(chunk);
    }
  } catch (error) {
    throw unreachable(access, request, error);
  }
  return Buffer.concat(chunks).toString();
}

/** Sends one request, and returns a successful response unread. A redirect is a refusal, and is never followed. */
export async function sendToS3(access: S3Access, request: S3Request): Promise<IncomingMessage> {
  const { method, body, signal } = request;
  const length = method === "PUT" || method === "POST" ? { "content-length": body?.length ?? 0 } : {};
  const response = await sendOnce(urlOf(access, request), {
    method,
    headers: { ...signedHeaders(access, request, new Date()), ...length },
    ca: access.ca || undefined,
    lookup: lookUpStorage,
    ...(signal && { signal }),
    ...(body && { body: () => Readable.from([body]) }),
  }).catch((error: unknown) => Promise.reject(unreachable(access, request, error)));
  const { statusCode = 0 } = response;
  if (statusCode >= 200 && statusCode < 300) return response;
  throw refusal(access, request, statusCode, await readAnswer(access, request, response).catch(() => ""));
}
