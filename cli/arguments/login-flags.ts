import { Option } from "commander";
import { secretIn } from "../../lib/clusterfile/local-source.js";
import { badInput } from "../../lib/errors.js";
import { type CliCommand, notEmpty, type OptionGroup, repeated, wholeNumber } from "./command.js";
import { readLocalFile } from "./local-files.js";

const SECRETS = {
  passwd: ["passwd", "the SSH password"],
  pkPasswd: ["pk-passwd", "the SSH key's passphrase"],
  sudoPasswd: ["sudo-passwd", "the sudo password"],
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

export const credentialOptions: OptionGroup = (command) => {
  command
    .option("-u, --user <name>", "the SSH user")
    .option("--port <number>", "the SSH port", wholeNumber(1, 65535))
    .option("--pk <file>", "the SSH private key");
  for (const [name, [flag, what]] of Object.entries(SECRETS)) {
    const short = flag === "passwd" ? "-p, " : "";
    command
      .option(`${short}--${flag} <text>`, `${what}; other users can see it in the process list`)
      .addOption(
        new Option(`--${flag}-env <name>`, `read ${what} from this environment variable`).conflicts([
          name,
          `${name}File`,
        ]),
      )
      .addOption(new Option(`--${flag}-file <file>`, `read ${what} from this file`).conflicts(name));
  }
  command
    .option("--bastion <[user@]host[:port]>", "an SSH jump host; may be repeated", repeated)
    .option("--known-hosts <file>", "trust only the SSH host keys in this file", notEmpty);
};

/** Adds the options that describe new hosts, and returns the names of their flags. */
export function addLoginOptions(command: CliCommand): (keyof LoginFlags)[] {
  const before = command.options.length;
  command
    .with(credentialOptions)
    .option("--ssh-config <file>", "the OpenSSH client configuration, or `none` (default: ~/.ssh/config)", notEmpty)
    .option("--private-ips <addresses>", "the hosts' addresses inside the cluster, in order, masters first", repeated)
    .option("-e, --env <KEY=VALUE>", "set a variable, as `env` in a Clusterfile does; may be repeated", repeated);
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
