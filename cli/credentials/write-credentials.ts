import { randomBytes } from "node:crypto";
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { ANY_CERTIFICATE, putGrant, readGrants } from "../../lib/access/access-file.js";
import { AGENT_API_PREFIX, agentUser, STORE_USER } from "../../lib/bus/accounts.js";
import type { Settings } from "../../lib/config/settings.js";
import { readOrCreate } from "../../lib/files/read-or-create.js";
import { writePrivate } from "../../lib/files/write-private.js";
import { hostPort } from "../../lib/network/host-port.js";
import { keyFileOf, readKeys, STORE_KEY } from "../../lib/secrets/key-file.js";
import { ACCESS_FILE, ensureAuthority, TLS_SETTINGS, writeCertificate, writeSettings } from "./authority.js";
import { API_PORT, type Deployment, serverOf, writeDeployment } from "./deployment.js";
import { NATS_PORT, renderNatsConfig } from "./nats-config.js";

const IMAGE_PORT = 7421;
const STREAM_COPIES_AT_MOST = 3;

/**
 * Writes a folder for each role, and gives their names. Run again, it renews the certificates and adds pools,
 * and keeps the authority, the passwords, the keys and the callers.
 */
export async function writeCredentials(root: string, deployment: Deployment & { pools: string[] }): Promise<string[]> {
  const { control, nats, pools: asked, lifetimeSeconds } = deployment;
  const at = (...parts: string[]): string => join(root, ...parts);
  const authority = await ensureAuthority(at("authority"));
  writeDeployment(at("authority"), deployment);
  const passwordOf = (user: string): string =>
    readOrCreate(at("authority", `${user}.password`), () => randomBytes(24).toString("hex"));
  const earlier = readdirSync(root).flatMap((name) => /^agent-([\w-]+)$/.exec(name)?.[1] ?? []);
  const pools = [...new Set([...earlier, ...asked])].sort();
  if (pools.length === 0) pools.push("default");
  const natsUrl = nats.map((server) => `tls://${hostPort(server, NATS_PORT)}`).join();
  const asUser = (natsUser: string): Partial<Settings> => ({
    natsUrl,
    natsUser,
    natsPassword: passwordOf(natsUser),
    tlsCa: TLS_SETTINGS.tlsCa,
  });
  const [usual = ""] = control;

  // Servers are each other's clients, on their routes.
  await writeCertificate(authority, at("nats"), {
    commonName: "Slipway NATS",
    names: nats,
    isClient: true,
    lifetimeSeconds,
  });
  writePrivate(at("nats", "nats.conf"), renderNatsConfig(nats, pools, passwordOf));

  await writeCertificate(authority, at("control"), { commonName: "Slipway control", names: control, lifetimeSeconds });
  for (const name of [STORE_KEY, ...pools]) readKeys(keyFileOf(at("control"), name));
  writeSettings(at("control"), {
    ...{
      ...asUser("control"),
      ...TLS_SETTINGS,
      pools,
      keysFolder: ".",
      accessFile: ACCESS_FILE,
      natsStoreUser: STORE_USER,
    },
    natsReplicas: Math.min(nats.length, STREAM_COPIES_AT_MOST),
    listen: hostPort(usual.includes(":") ? "::" : "0.0.0.0", API_PORT),
    imageListen: hostPort(usual.includes(":") ? "::" : "0.0.0.0", IMAGE_PORT),
    imageUrl: `https://${hostPort(usual, IMAGE_PORT)}`,
  });

  for (const user of ["auditor", ...pools.map(agentUser)]) {
    writePrivate(at(user, TLS_SETTINGS.tlsCa), authority.certificate);
    writeSettings(at(user), asUser(user));
  }
  for (const pool of pools) {
    writePrivate(keyFileOf(at(agentUser(pool)), pool), readFileSync(keyFileOf(at("control"), pool), "utf8"));
    writeSettings(at(agentUser(pool)), { pools: [pool], keysFolder: ".", natsApiPrefix: AGENT_API_PREFIX });
  }

  // One who has been removed since stays removed.
  const access = at("control", ACCESS_FILE);
  const admin = existsSync(access)
    ? readGrants(access).find(({ name }) => name === "admin")
    : { name: "admin", role: "administer" as const, certificate: ANY_CERTIFICATE };
  if (admin?.certificate === ANY_CERTIFICATE) {
    await writeCertificate(authority, at("admin"), {
      commonName: admin.name,
      names: [],
      isClient: true,
      lifetimeSeconds,
    });
    writeSettings(at("admin"), { ...TLS_SETTINGS, server: serverOf(deployment) });
    putGrant(access, admin);
  }
  return readdirSync(root).sort();
}
