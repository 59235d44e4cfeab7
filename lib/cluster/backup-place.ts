import { isIP } from "node:net";
import ipaddr from "ipaddr.js";

/** A bucket, and the key of an object or a folder in it. The key has no slash at either end, and may be empty. */
export interface S3Path {
  bucket: string;
  key: string;
}

export const S3_URL_ADVICE = "write s3://BUCKET/FOLDER, with only letters, digits, `-`, `_`, `.` and `/` after s3://";
export const ENDPOINT_ADVICE = "write the origin of the storage's API alone, such as https://s3.example.com:9000";
export const DEFAULT_REGION = "us-east-1";

// S3 allows 1,024 bytes in a key, and a backup's own name takes up to 200 of them.
const LONGEST_URL = 800;

/** Accepts only characters that mean the same in a URL, in XML and in a shell. */
export function parseS3Url(text: string): S3Path | undefined {
  const [, bucket, path = ""] = /^s3:\/\/([A-Za-z\d][\w.-]{1,61}[A-Za-z\d])(?:\/([\w./-]*))?$/.exec(text) ?? [];
  const key = path.replace(/\/$/, "");
  const isPlain = path === "" || key.split("/").every((part) => !["", ".", ".."].includes(part));
  return bucket && isPlain && text.length <= LONGEST_URL ? { bucket, key } : undefined;
}

export const formatS3Url = ({ bucket, key }: S3Path): string => `s3://${bucket}${key && `/${key}`}`;

/** The addresses outside the link-local ranges at which clouds serve a machine's own credentials. */
const METADATA_ADDRESSES: string[] = ["100.100.100.200", "168.63.129.16", "fd00:ec2::254", "fd20:ce::254"];

/** A Clusterfile chooses the endpoint and a server calls it, so it must not lead to the server's cloud identity. */
export function isMetadataAddress(text: string): boolean {
  if (!isIP(text)) return false;
  const address = ipaddr.process(text.replace(/%.*/, ""));
  return address.range() === "linkLocal" || METADATA_ADDRESSES.includes(address.toString());
}

/** Returns what is wrong with an endpoint, as the rest of a sentence. It may hold a login, so it is never quoted. */
export function endpointFault(text: string, { virtualHosted = false } = {}): string | undefined {
  if (!/^https?:\/\/[^\s/?#@\\]+\/?$/i.test(text) || !URL.canParse(text))
    return "is not of the form https://HOST[:PORT]";
  const host = new URL(text).hostname.replace(/^\[|\]$/g, "");
  if (isMetadataAddress(host)) return "is a link-local address, or that of a cloud's metadata service";
  return virtualHosted && isIP(host) ? "is an address, so the bucket cannot be a part of its host name" : undefined;
}

export const isRegionName = (text: string): boolean => /^[\w-]{1,63}$/.test(text);

/** An access key's id stands unquoted in the Authorization header, where these characters would end it. */
export const isAccessKeyId = (text: string): boolean => /^[!-~]+$/.test(text) && !/[,/]/.test(text);
