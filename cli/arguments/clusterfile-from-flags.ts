import { stringify } from "yaml";
import type { Clusterfile } from "../../lib/contracts/types.js";
import { badInput } from "../../lib/errors/slipway-error.js";
import { FLAGS_AS_FILE } from "../output/problems.js";
import { readLocalFile, withLocalInputs } from "./local-files.js";
import { type LoginFlags, secretOf } from "./login-flags.js";
import type { GlobalFlags, HostFlags } from "./options.js";
import { parseEnv } from "./parse-env.js";
import { parseHosts } from "./parse-hosts.js";

export async function clusterfileFromFlags(
  image: string,
  flags: GlobalFlags & HostFlags & LoginFlags,
): Promise<Clusterfile> {
  if (!flags.masters) {
    throw badInput({ code: "NO_MASTER", message: "no master is named", next: "name at least one with --masters" });
  }
  const { masters, nodes } = await parseHosts(flags);
  const { user, pk, port, bastion, knownHosts, sshConfig: config } = flags;
  const [passwd, pkPasswd, sudoPasswd] = (["passwd", "pkPasswd", "sudoPasswd"] as const).map((name) =>
    secretOf(flags, name),
  );
  const inner = flags.privateIps && (await parseHosts({ nodes: flags.privateIps })).nodes;
  // With no password to fall back on, a mistyped path should not show up as a refused login.
  if (flags.pk && !passwd) readLocalFile(flags.pk);
  const hosts = [
    { ips: masters, privateIps: inner?.slice(0, nodes.length > 0 ? masters.length : undefined), roles: ["master"] },
    { ips: nodes, privateIps: inner?.slice(masters.length), roles: ["node"] },
  ];
  const cluster = {
    apiVersion: "sealer.io/v2",
    kind: "Cluster",
    metadata: { name: flags.cluster ?? "my-cluster" },
    spec: {
      image,
      env: Object.entries(parseEnv(flags.env)).map(([name, value]) => `${name}=${value}`),
      ssh: { user, passwd, pk, pkPasswd, sudoPasswd, port, bastion, knownHosts, config },
      hosts: hosts.filter(({ ips }) => ips.length > 0),
    },
  };
  const text = stringify(cluster, {
    defaultStringType: "QUOTE_DOUBLE",
    defaultKeyType: "PLAIN",
    doubleQuotedAsJSON: true,
  });
  return withLocalInputs(FLAGS_AS_FILE, Buffer.from(text));
}
