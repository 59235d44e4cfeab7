import { stringify } from "yaml";
import { parseJump } from "../../lib/clusterfile/ssh/jump.js";
import type { Clusterfile, ScaleUpRequest } from "../../lib/contracts/types.js";
import { badInput } from "../../lib/errors.js";
import { FLAGS_AS_FILE } from "../output/problems.js";
import type { GlobalFlags } from "./command.js";
import { ClientSource, readLocalFile, withLocalInputs } from "./local-files.js";
import { type LoginFlags, secretOf } from "./login-flags.js";
import { type HostFlags, parseEnv, parseHosts } from "./options.js";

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
  // Without a password to fall back on, a mistyped key path is reported here, and not later as a refused login.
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

/**
 * Collects what a scale-up needs to log in to these hosts, beyond the cluster's record. The only private key that is
 * sent is that of `--pk`.
 */
export function loginFromFlags(
  flags: LoginFlags,
  addresses: string[],
): Pick<ScaleUpRequest, "ssh" | "local" | "privateAddresses"> {
  const { bastion: bastions = [], sshConfig = "" } = flags;
  const source = new ClientSource();
  const hostsOf = (jumps: string[]): string[] => jumps.flatMap((jump) => parseJump(jump)?.address ?? []);
  const hosts = new Set(sshConfig === "none" ? [] : [...addresses, ...hostsOf(bastions)]);
  // The loop also visits the jump hosts that it adds to the set.
  for (const host of hosts) {
    const { jumps, knownHostsPaths } = source.sshConfig(host, sshConfig);
    for (const path of knownHostsPaths) source.file(path);
    for (const jump of hostsOf(jumps)) hosts.add(jump);
  }
  const ssh = {
    user: flags.user ?? "",
    port: flags.port ?? 0,
    password: secretOf(flags, "passwd") ?? "",
    privateKey: flags.pk ? readLocalFile(flags.pk) : "",
    keyPassphrase: secretOf(flags, "pkPasswd") ?? "",
    sudoPassword: secretOf(flags, "sudoPasswd") ?? "",
    bastions,
    knownHosts: flags.knownHosts ? readLocalFile(flags.knownHosts) : "",
  };
  return { ssh, local: { ...source.inputs, sshConfigPath: sshConfig }, privateAddresses: flags.privateIps ?? [] };
}
