import { randomBytes } from "node:crypto";
import { existsSync, mkdirSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { Option } from "commander";
import {
  ANY_CERTIFICATE,
  type Grant,
  isCallerName,
  putGrant,
  ROLES,
  type Role,
  readGrants,
  readRemovals,
  takesKubeconfigsAway,
  writeGrants,
} from "../../lib/config/access-file.js";
import type { AccessLimits } from "../../lib/config/access-scope.js";
import { sha256 } from "../../lib/digest.js";
import { notFound } from "../../lib/errors.js";
import { type CliCommand, type GlobalFlags, lifetime, listOf, notEmpty } from "../arguments/command.js";
import { targetOf } from "../arguments/local-files.js";
import { type FileFlags, serverSettings } from "../arguments/options.js";
import type { Output } from "../output/output.js";
import { table } from "../output/text.js";

interface GrantFlags extends GlobalFlags, AccessLimits {
  role: Role;
  ttl?: number;
  authority?: string;
  to?: string;
  anyCertificate?: boolean;
}

const NINETY_DAYS: number = 90 * 86_400;

const grantJson = ({ tokenSha256, certificate, ...grant }: Grant): AccessLimits & Record<string, unknown> => ({
  ...grant,
  credential: tokenSha256 ? "token" : "certificate",
});

/** Edits the access file under a lock. Otherwise an `add` beside a `remove` could write the removed caller back. */
async function editing(accessFile: string, edit: () => void): Promise<void> {
  const { withFileLock } = await import("../../lib/programs.js");
  mkdirSync(dirname(accessFile), { recursive: true, mode: 0o700 });
  // The folder itself is locked, so that no lock file gets copied along with a deployment's settings.
  await withFileLock(dirname(accessFile), async () => edit(), "r");
}

/** Writes a client's certificate and settings to a folder, and returns the certificate's fingerprint. */
async function issueTo(
  output: Output,
  folder: string,
  { authority, name, ttl, accessFile }: { authority: string; name: string; ttl: number; accessFile: string },
): Promise<string> {
  const files = await import("../credentials/authority.js");
  const deployment = files.readDeployment(authority);
  const request = { commonName: name, names: [], isClient: true, lifetimeSeconds: ttl };
  const fingerprint = await files.writeCertificate(files.readAuthority(authority), folder, request);
  files.writeSettings(folder, { ...files.TLS_SETTINGS, ...(deployment && { server: files.serverOf(deployment) }) });
  if (!deployment) output.note("The settings name no server, so the caller must also set SLIPWAY_SERVER.");
  const control = resolve(authority, "..", "control");
  if (existsSync(join(control, files.ACCESS_FILE)) && resolve(accessFile) !== join(control, files.ACCESS_FILE))
    output.note(
      `The deployment does not read ${accessFile}. To change the file that it reads, add --config ${join(control, files.SETTINGS_FILE)}.`,
    );
  return fingerprint;
}

async function add(output: Output, command: CliCommand, flags: GrantFlags, name: string): Promise<void> {
  const { role, clusters, pools, images, ownImages, ttl = NINETY_DAYS, authority, to, anyCertificate, cluster } = flags;
  if (!isCallerName(name)) command.error("a caller's name has up to 64 letters, digits and . @ _ -");
  // If --cluster were ignored, the caller would get access to every cluster.
  if (cluster) command.error("limit a caller with --clusters, not --cluster");
  if (Boolean(authority) !== Boolean(to)) command.error("--authority and --to must be given together");
  const settings = await serverSettings(command);
  const { accessFile: file } = settings;
  const earlier = readGrants(file).find((each) => each.name === name);
  const expires = new Date(Date.now() + ttl * 1000).toISOString();
  const grant: Grant = { name, role, clusters, pools, images, ownImages, expires };
  const token = to || anyCertificate ? undefined : `slipway_${randomBytes(32).toString("base64url")}`;
  if (token) grant.tokenSha256 = sha256(token);
  if (anyCertificate) grant.certificate = ANY_CERTIFICATE;
  if (authority && to) grant.certificate = await issueTo(output, to, { authority, name, ttl, accessFile: file });
  await editing(file, () => putGrant(file, grant));
  if (earlier) output.note(`The earlier ${name} is replaced, and its token or certificate no longer works.`);
  output.note(
    `${name} has the role ${role} until ${expires}, as recorded in ${file}.${token ? " The token is shown only now." : ""}`,
  );
  output.result({ ...grantJson(grant), token }, token ? [token] : []);
  if (!earlier || !takesKubeconfigsAway(earlier, grant)) return;
  const { revokeCallerKubeconfigs } = await import("../credentials/revoke-kubeconfigs.js");
  output.notes(
    (await revokeCallerKubeconfigs(output, settings, { caller: name, cluster: "", clusterfile: undefined })).lines,
  );
}

/** This can be repeated, even for a caller who is no longer listed, until every cluster has been reached. */
async function remove(output: Output, command: CliCommand, flags: FileFlags, name: string): Promise<void> {
  const settings = await serverSettings(command);
  const { accessFile: file } = settings;
  const { revokeCallerKubeconfigs } = await import("../credentials/revoke-kubeconfigs.js");
  const target = await targetOf(flags);
  await editing(file, () => {
    const grants = readGrants(file);
    const others = grants.filter((grant) => grant.name !== name);
    if (others.length < grants.length) writeGrants(file, others, name);
  });
  const isKnown = readRemovals(file).some(({ caller }) => caller === name);
  const { clusters, lines, revokedAny, isComplete } = await revokeCallerKubeconfigs(output, settings, {
    ...target,
    caller: name,
  });
  if (!isKnown && !revokedAny && isComplete) {
    const next = "see `slipway access list`";
    throw notFound({ code: "CALLER_NOT_FOUND", file, message: `there is no caller ${name}`, next });
  }
  const standing = isKnown
    ? `${name} no longer has access to Slipway, as recorded in ${file}.`
    : `${file} has no caller ${name}.`;
  output.result({ name, clusters }, [standing, ...lines]);
}

export function addAccessCommands(program: CliCommand, output: Output): void {
  const group = program.command("access").description("manage who may call this server's API over the network");
  const patterns = listOf(Boolean, "names or patterns with *");
  const adding = group.command("add");
  adding
    .description("grant a caller access and print its token; this replaces a caller of the same name")
    .argument("<name>", "the caller's name, which audit events show")
    .addOption(new Option("--role <role>", "what the caller may do").choices(ROLES).makeOptionMandatory())
    .option("--clusters <patterns>", "limit the caller to these clusters; * is a wildcard", patterns)
    .option("--pools <patterns>", "limit the caller to the clusters of these agent pools", patterns)
    .option("--images <patterns>", "limit the caller to using these images", patterns)
    .option("--own-images <patterns>", "the image names that a limited caller may load, tag and remove", patterns)
    .option("--ttl <time>", "how long the access lasts (default: 90d)", lifetime)
    .option(
      "--authority <folder>",
      "issue a client certificate from the CA in this folder, instead of a token",
      notEmpty,
    )
    .option("--to <folder>", "the folder to write that certificate to", notEmpty)
    .addOption(
      new Option("--any-certificate", "accept any certificate that the CA has issued to this name").conflicts(
        "authority",
      ),
    )
    .example("harbour-ci --role operate --pools harbour")
    .run((flags: GrantFlags, name: string) => add(output, adding, flags, name));

  const list = group.command("list");
  list
    .alias("ls")
    .description("list the callers, with their roles and limits")
    .example("--json")
    .run(async () => {
      const grants = readGrants((await serverSettings(list)).accessFile);
      const rows = grants.map(({ name, role, clusters, pools, images, ownImages, expires = "never" }) => [
        name,
        role,
        ...[clusters, pools, images].map((each) => each?.join() ?? "*"),
        ownImages?.join() ?? "",
        expires,
      ]);
      const heading = ["NAME", "ROLE", "CLUSTERS", "POOLS", "IMAGES", "OWN IMAGES", "EXPIRES"];
      output.result(grants.map(grantJson), table([heading, ...rows]));
    });

  const removing = group.command("remove");
  removing
    .alias("rm")
    .description("revoke a caller's access, and its kubeconfigs in every cluster")
    .argument("<name>", "the caller's name")
    .option(
      "-f, --file <file>",
      "revoke the kubeconfigs in this Clusterfile's cluster, even if it has no record",
      notEmpty,
    )
    .example("harbour-ci")
    .run((flags: FileFlags, name: string) => remove(output, removing, flags, name));
}
