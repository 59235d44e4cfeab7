import { existsSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";
import { stringify } from "yaml";
import type { Clusterfile } from "../../lib/contracts/types.js";
import { badInput } from "../../lib/errors/slipway-error.js";
import { FLAGS_AS_FILE } from "../output/problems.js";
import { readKey, withKeys } from "./local-files.js";
import type { GlobalFlags, HostFlags, LoginFlags } from "./options.js";
import { parseEnv } from "./parse-env.js";
import { parseHosts } from "./parse-hosts.js";

function usualKey(): string | undefined {
  return ["id_rsa", "id_ed25519", "id_ecdsa"].map((name) => join(homedir(), ".ssh", name)).find(existsSync);
}

export async function clusterfileFromFlags(
  image: string,
  flags: GlobalFlags & HostFlags & LoginFlags,
): Promise<Clusterfile> {
  if (!flags.masters) {
    throw badInput({ code: "NO_MASTER", message: "no master is named", next: "name at least one with --masters" });
  }
  const { masters, nodes } = await parseHosts(flags);
  const { user, passwd, pkPasswd, port } = flags;
  // With no password to fall back on, a mistyped path should not show up as a refused login.
  if (flags.pk && !passwd) await readKey(flags.pk);
  const hosts = [
    { ips: masters, roles: ["master"] },
    { ips: nodes, roles: ["node"] },
  ];
  const cluster = {
    apiVersion: "sealer.io/v2",
    kind: "Cluster",
    metadata: { name: flags.cluster ?? "my-cluster" },
    spec: {
      image,
      env: Object.entries(parseEnv(flags.env)).map(([name, value]) => `${name}=${value}`),
      ssh: { user, passwd, pk: flags.pk ?? (passwd ? undefined : usualKey()), pkPasswd, port },
      hosts: hosts.filter(({ ips }) => ips.length > 0),
    },
  };
  const text = stringify(cluster, {
    defaultStringType: "QUOTE_DOUBLE",
    defaultKeyType: "PLAIN",
    doubleQuotedAsJSON: true,
  });
  return withKeys(FLAGS_AS_FILE, Buffer.from(text));
}
