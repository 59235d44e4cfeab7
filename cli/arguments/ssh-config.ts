import { spawnSync } from "node:child_process";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { homedir, tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { USUAL_KNOWN_HOSTS } from "../../lib/clusterfile/ssh/known-hosts.js";
import type { SshHostConfig } from "../../lib/contracts/types.js";
import { badInput } from "../../lib/errors.js";
import { isPresent, readIfPresent } from "../../lib/files.js";

const UNSET = "slipway-unset";

/** OpenSSH itself evaluates the file, with its Match, Include and tokens. `-G` opens no connection. */
function evaluate(host: string, file: string): string {
  const folder = mkdtempSync(join(tmpdir(), "slipway-ssh-"));
  try {
    // The first value wins, so these show what the file leaves to ssh's own defaults.
    const lines = [
      `Include "${file.replace(/["\\]/g, "\\$&")}"`,
      "Host *",
      `User ${UNSET}`,
      `IdentityFile ${UNSET}`,
      `UserKnownHostsFile ${UNSET}`,
    ];
    writeFileSync(join(folder, "config"), `${lines.join("\n")}\n`);
    const { status, stdout, stderr, error } = spawnSync("ssh", ["-G", "-F", join(folder, "config"), "--", host], {
      encoding: "utf8",
      timeout: 30_000,
    });
    if (status === 0) return stdout;
    throw badInput({
      code: "SSH_CONFIG_UNREADABLE",
      file,
      message: error ? `ssh is needed to read it: ${error.message}` : "ssh cannot read it",
      output: stderr ?? "",
      next: "mend it, or write `ssh.config: none` in the Clusterfile",
    });
  } finally {
    rmSync(folder, { recursive: true, force: true });
  }
}

/** The usual way to write a jump before ProxyJump existed. */
function jumpIn(proxyCommand: string): string | undefined {
  const rest = proxyCommand.replace(/ -W '?(%h|\[%h\]):%p'?(?= |$)/, "");
  return rest === proxyCommand ? undefined : /^(?:exec )?ssh(?: -[qAa])* ([^\s-]\S*)(?: -[qAa])*$/.exec(rest)?.[1];
}

/** What the SSH configuration says of a host. `path` is empty for the usual file, which need not exist. */
export function readSshConfig(host: string, path: string): SshHostConfig {
  const file = resolve((path || "~/.ssh/config").replace(/^~(?=\/)/, () => homedir()));
  if (path && !isPresent(file)) {
    throw badInput({
      code: "FILE_UNREADABLE",
      file: path,
      message: "there is no such file",
      next: "correct ssh.config",
    });
  }
  const lines = readIfPresent(file) ? evaluate(host, file).split("\n") : [];
  const all = (name: string): string[] =>
    lines
      .filter((line) => line.startsWith(`${name} `))
      .map((line) => line.slice(name.length + 1))
      .filter((value) => value !== UNSET && value !== "none");
  const one = (name: string): string => all(name)[0] ?? "";
  const tokens: Record<string, string> = { "%d": "~", "%h": one("hostname"), "%n": host, "%r": one("user"), "%%": "%" };
  const keyPaths = all("identityfile").map((key) => key.replace(/%./g, (token) => tokens[token] ?? token));
  const jump = one("proxyjump") || jumpIn(one("proxycommand"));
  return {
    address: one("hostname"),
    user: one("user"),
    port: Number(one("port")),
    keyPaths,
    jumps: jump ? jump.split(",") : [],
    hasProxyCommand: !jump && one("proxycommand") !== "",
    strictHostKeys: one("stricthostkeychecking") === "true",
    knownHostsPaths: (one("userknownhostsfile") || USUAL_KNOWN_HOSTS).split(" "),
  };
}
