import type { S3Access } from "../../lib/backup/s3-request.js";
import type { Clusterfile, ClusterSpec } from "../../lib/contracts/types.js";
import { badInput } from "../../lib/errors.js";
import { notEmpty, type OptionGroup } from "./command.js";
import { parseAsSent, readLocalFile } from "./local-files.js";

export interface BucketFlags {
  endpoint?: string;
  region?: string;
  caFile?: string;
  virtualHosted?: boolean;
}

/** Also true of a malformed URL, which must not be taken for the name of a local file. */
export const isS3Url = (text: string): boolean => /^s3:\//i.test(text);

export const bucketOptions: OptionGroup = (command) =>
  command
    .option(
      "--endpoint <url>",
      "reach s3://… from this machine at this URL, with the key in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY",
      notEmpty,
    )
    .option("--region <name>", "the bucket's region (default: AWS_REGION, or us-east-1)", notEmpty)
    .option("--ca-file <file>", "trust the CAs in this file for the endpoint, instead of the system's", notEmpty)
    .option("--virtual-hosted", "name the bucket in the endpoint's host name, and not in the path");

/** The file is parsed here too, since the bucket may be needed before any server knows the cluster. */
export async function specIn(clusterfile: Clusterfile): Promise<ClusterSpec> {
  const { spec, problems } = await parseAsSent(clusterfile);
  if (!spec || problems.length > 0) throw badInput(...problems);
  return spec;
}

const invalid = (message: string, next: string): Error => badInput({ code: "INVALID_BUCKET", message, next });

async function accessAt(endpoint: string, flags: BucketFlags): Promise<S3Access> {
  const place = await import("../../lib/cluster/backup-place.js");
  const { env } = process;
  const { virtualHosted = false, region = env.AWS_REGION || env.AWS_DEFAULT_REGION || place.DEFAULT_REGION } = flags;
  const { AWS_ACCESS_KEY_ID: accessKeyId = "", AWS_SECRET_ACCESS_KEY: secretAccessKey } = env;
  const fault = place.endpointFault(endpoint, { virtualHosted });
  if (fault) throw invalid(`the endpoint ${fault}`, place.ENDPOINT_ADVICE);
  if (!place.isRegionName(region)) throw invalid("the region is not a name", "give one such as eu-central-1");
  if (!place.isAccessKeyId(accessKeyId) || !secretAccessKey)
    throw invalid(
      "the bucket's access key is missing or malformed",
      "export AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY; Slipway reads no profile and asks no metadata service",
    );
  const ca = flags.caFile ? readLocalFile(flags.caFile) : "";
  if (flags.caFile && !ca.includes("-----BEGIN CERTIFICATE-----"))
    throw invalid(`${flags.caFile} holds no certificate`, "give the CA's certificate in PEM");
  const key = { accessKeyId, secretAccessKey, sessionToken: env.AWS_SESSION_TOKEN };
  return { endpoint: new URL(endpoint).origin, region, virtualHosted, ca, ...key };
}

/**
 * Returns how this machine reaches the storage: by --endpoint, by the Clusterfile, or by the variables of AWS's tools.
 * Undefined means that it is not told, so only a server can reach it. There is no default endpoint.
 */
export async function ownAccessOf(flags: BucketFlags, spec: ClusterSpec | undefined): Promise<S3Access | undefined> {
  const ofEnvironment = spec?.backups ? "" : process.env.AWS_ENDPOINT_URL_S3 || process.env.AWS_ENDPOINT_URL;
  const endpoint = flags.endpoint ?? ofEnvironment;
  if (endpoint) return accessAt(endpoint, flags);
  if (flags.region || flags.caFile || flags.virtualHosted)
    throw invalid("--region, --ca-file and --virtual-hosted describe an endpoint, and none is given", "add --endpoint");
  return spec?.backups;
}
