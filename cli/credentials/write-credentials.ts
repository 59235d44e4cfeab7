import { randomBytes } from "node:crypto";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { ANY_CERTIFICATE, type Grant, putGrant, readGrants } from "../../lib/config/access-file.js";
import type { Settings } from "../../lib/config/settings.js";
import { isPresent, readIfPresent, readOrCreate, writePrivate } from "../../lib/files.js";
import { hostPort } from "../../lib/network.js";
import { keyFileOf, readKeys, STORE_KEY } from "../../lib/secrets/keyring.js";
import {
  ACCESS_FILE,
  API_PORT,
  type Deployment,
  ensureAuthority,
  readDeployment,
  readSettings,
  serverOf,
  TLS_SETTINGS,
  withLoopback,
  writeCertificate,
  writeDeployment,
  writeSettings,
} from "./authority.js";
import { AGENT_API_PREFIX, agentUser, NATS_PORT, natsConfigFor, STORE_USER } from "./nats-config.js";
import { parseNatsConfig, updateNatsConfig } from "./update-nats-config.js";

const IMAGE_PORT = 7421;
const STREAM_COPIES_AT_MOST = 3;

/** Returns the settings in one role's folder that the user may change. */
function adjustableSettings(deployment: Deployment, role: string): Partial<Settings> {
  const { control, nats, loopback } = deployment;
  const [usual = ""] = control;
  if (role === "admin") return { ...TLS_SETTINGS, server: serverOf(deployment) };
  const natsUrl = nats.map((server) => `tls://${hostPort(server, NATS_PORT)}`).join();
  const asUser = { natsUrl, natsUser: role, tlsCa: TLS_SETTINGS.tlsCa };
  if (role === "auditor") return asUser;
  if (role !== "control") return { ...asUser, keysFolder: ".", natsApiPrefix: AGENT_API_PREFIX };
  const address = loopback?.control ?? (usual.includes(":") ? "::" : "0.0.0.0");
  return {
    ...{ ...asUser, ...TLS_SETTINGS, keysFolder: ".", accessFile: ACCESS_FILE, natsStoreUser: STORE_USER },
    natsReplicas: Math.min(nats.length, STREAM_COPIES_AT_MOST),
    listen: hostPort(address, API_PORT),
    imageListen: hostPort(address, IMAGE_PORT),
    imageUrl: `https://${hostPort(usual, IMAGE_PORT)}`,
  };
}

const poolsNamedIn = (folder: string, pattern: RegExp): string[] =>
  (isPresent(folder) ? readdirSync(folder) : []).flatMap((name) => pattern.exec(name)?.[1] ?? []);

/**
 * Writes a folder for each role, and returns their names. When it runs again, it renews the certificates and adds
 * pools. It keeps the CA, the passwords, the keys, the callers and whatever the user has edited.
 */
export async function writeCredentials(
  root: string,
  asked: Deployment & { pools: string[] },
  note: (line: string) => void = () => undefined,
): Promise<string[]> {
  const at = (...parts: string[]): string => join(root, ...parts);
  const deployment = withLoopback(asked);
  const { control, nats, lifetimeSeconds } = deployment;
  const pools = [...new Set([...poolsNamedIn(root, /^agent-([\w-]+)$/), ...asked.pools])].sort();
  if (pools.length === 0) pools.push("default");

  // Every file that the user may have broken is read first, so that an error leaves everything unchanged.
  const former = readDeployment(at("authority")) ?? deployment;
  const formerPools = poolsNamedIn(at("authority"), /^agent-([\w-]+)\.password$/);
  const [natsFile, accessFile] = [at("nats", "nats.conf"), at("control", ACCESS_FILE)];
  const natsText = readIfPresent(natsFile);
  if (natsText !== undefined) parseNatsConfig(natsFile, natsText);
  for (const role of ["control", "admin", "auditor", ...pools.map(agentUser)]) readSettings(at(role));
  // An admin who has been removed since stays removed.
  const admin: Grant | undefined = isPresent(accessFile)
    ? readGrants(accessFile).find(({ name }) => name === "admin")
    : { name: "admin", role: "administer", certificate: ANY_CERTIFICATE };

  const authority = await ensureAuthority(at("authority"));
  const passwordOf = (user: string): string =>
    readOrCreate(at("authority", `${user}.password`), () => randomBytes(24).toString("hex"));
  const updateSettings = (role: string, fixed: Partial<Settings>): void => {
    const [found, before] = [readSettings(at(role)), adjustableSettings(former, role)];
    const due = Object.entries(adjustableSettings(deployment, role)).filter(([name, value]) => {
      const [own, written] = [Reflect.get(found, name), Reflect.get(before, name)];
      const isEdited = own !== undefined && own !== written && own !== value;
      if (isEdited && written !== value) note(`${role} keeps your own ${name}; Slipway would now set it to ${value}.`);
      return !isEdited;
    });
    writeSettings(at(role), { ...Object.fromEntries(due), ...fixed });
  };

  // On their cluster routes, nats-servers are also each other's clients.
  await writeCertificate(authority, at("nats"), {
    commonName: "Slipway NATS",
    names: nats,
    isClient: true,
    lifetimeSeconds,
  });
  const natsConfig = natsConfigFor(deployment, pools, passwordOf);
  writePrivate(
    natsFile,
    natsText?.trim()
      ? updateNatsConfig(natsFile, natsText, natsConfigFor(former, formerPools, passwordOf), natsConfig)
      : `${JSON.stringify(natsConfig, undefined, 2)}\n`,
  );

  await writeCertificate(authority, at("control"), { commonName: "Slipway control", names: control, lifetimeSeconds });
  for (const name of [STORE_KEY, ...pools]) {
    // A lost key is not recreated, since the new key would overwrite the agent's copy, which may be the last one.
    readKeys(keyFileOf(at("control"), name), { mayCreate: !isPresent(keyFileOf(at(agentUser(name)), name)) });
  }
  updateSettings("control", { natsPassword: passwordOf("control"), pools });

  writePrivate(at("auditor", TLS_SETTINGS.tlsCa), authority.certificate);
  updateSettings("auditor", { natsPassword: passwordOf("auditor") });
  for (const pool of pools) {
    const role = agentUser(pool);
    writePrivate(at(role, TLS_SETTINGS.tlsCa), authority.certificate);
    writePrivate(keyFileOf(at(role), pool), readFileSync(keyFileOf(at("control"), pool), "utf8"));
    updateSettings(role, { natsPassword: passwordOf(role), pools: [pool] });
  }

  if (admin?.certificate === ANY_CERTIFICATE) {
    await writeCertificate(authority, at("admin"), {
      commonName: admin.name,
      names: [],
      isClient: true,
      lifetimeSeconds,
    });
    updateSettings("admin", {});
    putGrant(accessFile, admin);
  }
  // This is written last, so that after an interrupted run Slipway can still tell its former values from the user's.
  writeDeployment(at("authority"), deployment);
  return readdirSync(root).sort();
}
