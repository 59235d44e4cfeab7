import { parseJump } from "../../lib/clusterfile/ssh/jump.js";
import type { ScaleUpRequest } from "../../lib/contracts/types.js";
import { ClientSource } from "./client-source.js";
import { readLocalFile } from "./local-files.js";
import { type LoginFlags, secretOf } from "./login-flags.js";

/** What a scale-up needs to reach these hosts, beyond the cluster's record. Of keys, it sends only that of `--pk`. */
export function loginFromFlags(
  flags: LoginFlags,
  addresses: string[],
): Pick<ScaleUpRequest, "ssh" | "local" | "privateAddresses"> {
  const { bastion: bastions = [], sshConfig = "" } = flags;
  const source = new ClientSource(readLocalFile);
  const hostsOf = (jumps: string[]): string[] => jumps.flatMap((jump) => parseJump(jump)?.address ?? []);
  const hosts = new Set(sshConfig === "none" ? [] : [...addresses, ...hostsOf(bastions)]);
  // The set grows while it is walked.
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
