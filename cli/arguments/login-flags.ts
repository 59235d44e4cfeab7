import { type Command, Option } from "commander";
import { secretIn } from "../../lib/clusterfile/local-source.js";
import { badInput } from "../../lib/errors.js";
import { readLocalFile } from "./local-files.js";
import { notEmpty, repeated, wholeNumber } from "./options.js";

const SECRETS = {
  passwd: ["passwd", "the SSH password"],
  pkPasswd: ["pk-passwd", "the key's passphrase"],
  sudoPasswd: ["sudo-passwd", "sudo's password"],
} as const;
type Secret = keyof typeof SECRETS;

export type LoginFlags = Partial<
  Record<`${Secret}${"" | "Env" | "File"}` | "user" | "pk" | "knownHosts" | "sshConfig", string>
> & {
  port?: number;
  bastion?: string[];
  privateIps?: string[];
  env?: string[];
};

export function addCredentialOptions(command: Command): Command {
  command
    .option("-u, --user <name>", "SSH user")
    .option("--port <number>", "SSH port", wholeNumber(1, 65535))
    .option("--pk <file>", "SSH private key");
  for (const [name, [flag, what]] of Object.entries(SECRETS)) {
    command
      .option(
        `${flag === "passwd" ? "-p, " : ""}--${flag} <text>`,
        `${what}; other users can see it in the process list`,
      )
      .addOption(new Option(`--${flag}-env <name>`, "the same, from a variable").conflicts([name, `${name}File`]))
      .addOption(new Option(`--${flag}-file <file>`, "the same, from a file").conflicts(name));
  }
  return command
    .option("--bastion <[user@]host[:port]>", "a jump host; may be repeated", repeated)
    .option("--known-hosts <file>", "trust only the host keys in this file", notEmpty);
}

/** Gives the names under which they are stored. */
export function addLoginOptions(command: Command): (keyof LoginFlags)[] {
  const before = command.options.length;
  addCredentialOptions(command)
    .option("--ssh-config <file>", "instead of ~/.ssh/config, or none", notEmpty)
    .option("--private-ips <addresses>", "the hosts' addresses within the cluster, the masters' first", repeated)
    .option("-e, --env <KEY=VALUE>", "an env entry; may be repeated", repeated);
  return command.options.slice(before).map((option) => option.attributeName() as keyof LoginFlags);
}

export function secretOf(flags: LoginFlags, name: Secret): string | undefined {
  const [variable, file] = [flags[`${name}Env`], flags[`${name}File`]];
  if (variable === undefined && file === undefined) return flags[name];
  const secret = file === undefined ? process.env[variable ?? ""] : secretIn(readLocalFile(file));
  if (secret) return secret;
  const message = `--${SECRETS[name][0]}-${file === undefined ? "env names a variable that is unset or" : "file names a file that is"} empty`;
  throw badInput({ code: "SECRET_UNREADABLE", message, next: `put ${SECRETS[name][1]} there` });
}
