import type { Readable } from "node:stream";
import type { ClientChannel } from "ssh2";
import { badInput, required, type SlipwayError } from "../../../lib/errors.js";
import { scrub } from "../../../lib/secrets/scrub.js";
import { type Connection, connectionLost } from "./connection.js";

// Neither marker appears literally in the command, since a login script may print the command.
const START = "--slipway-starts-here--\n";
const SAY_START = 'echo --slipway-""starts-here--';
const SUDO_PROMPT = "slipway%sudo%asks";
const SUDO = `sudo -H -S -p ${SUDO_PROMPT.replaceAll("%", "%%")}`;

// The script is sent on standard input, so that no secret is on a command line and a truncated script never runs. Its
// size in bytes is sent first, since bash makes one system call for each byte when it reads up to a delimiter.
const READ_SCRIPT =
  'locale=$LC_ALL; LC_ALL=C; read -r size && IFS= read -r -N "$size" script || exit; { LC_ALL=$locale; } 2>/dev/null';
// Every login shell, including csh and fish, parses this command in the same way.
const BASH = `bash --norc -c '${SAY_START}; ${SAY_START} >&2; ${READ_SCRIPT}; eval "$script"'`;

export const framed = (script: string): string => `${Buffer.byteLength(script)}\n${script}`;

const NOISE_BYTES = 4096;

export const rootCommand = ({ access }: Connection): string => (access.ssh?.user === "root" ? BASH : `${SUDO} ${BASH}`);

/** Skips what login scripts print before the start marker, and leaves the stream paused after the marker. */
function skipNoise(stream: Readable, onNoise: (text: string) => void): { started: Promise<void>; noise: () => string } {
  let seen = Buffer.alloc(0);
  const started = new Promise<void>((resolve) => {
    const look = (chunk: Buffer): void => {
      seen = Buffer.concat([seen.subarray(-NOISE_BYTES), chunk]);
      const at = seen.indexOf(START);
      if (at < 0) {
        onNoise(seen.toString());
        return;
      }
      stream.off("data", look).pause();
      if (at + START.length < seen.length) stream.unshift(seen.subarray(at + START.length));
      resolve();
    };
    stream.on("data", look);
  });
  return { started, noise: () => seen.toString() };
}

/** Resolves once bash runs as root and waits for its script. Sudo gets the password only if it asks, and only once. */
export function awaitRootShell({ address, access }: Connection, channel: ClientChannel): Promise<void> {
  const { user, password: loginPassword, sudoPassword } = required(access.ssh, "a login");
  const password = sudoPassword || loginPassword;
  const cannotBecomeRoot = (why: string, next: string, output = ""): SlipwayError =>
    badInput({
      code: "CANNOT_BECOME_ROOT",
      host: address,
      message: `${user} cannot run bash as root${why}`,
      output,
      next,
    });

  return new Promise((resolve, reject) => {
    let answered = false;
    const answerSudo = (text: string): void => {
      const prompts = text.split(SUDO_PROMPT).length - 1;
      const next = "give the user's password in ssh.sudoPasswd, or allow the user sudo without a password";
      if (prompts > 1) reject(cannotBecomeRoot(": sudo refused the password", next));
      if (prompts !== 1 || answered) return;
      answered = true;
      // Whatever followed a line break in the password would be read as the script.
      if (!password || /[\r\n]/.test(password))
        reject(cannotBecomeRoot(": sudo asks for a password, and none was given or it has a line break", next));
      else channel.write(`${password}\n`);
    };
    const [stdout, stderr] = [skipNoise(channel, () => undefined), skipNoise(channel.stderr, answerSudo)];
    const stderrEnded = new Promise((ended) => channel.stderr.once("end", ended));
    const onClose = async (exitCode: unknown): Promise<void> => {
      if (typeof exitCode !== "number") return reject(connectionLost(address, "the login ended with no status"));
      await stderrEnded;
      const output = scrub(stdout.noise() + stderr.noise(), { declared: [], inferred: [password] })
        .replaceAll(SUDO_PROMPT, "")
        .trim();
      const next = "install bash, and log in as root or as a user who may run bash through sudo without a terminal";
      reject(cannotBecomeRoot("", next, output));
    };
    channel.once("close", onClose);
    Promise.all([stdout.started, stderr.started]).then(() => {
      channel.off("close", onClose);
      resolve();
    }, reject);
  });
}
