import { spawn } from "node:child_process";
import { once } from "node:events";
import { fileURLToPath } from "node:url";

export const beside = (name) => fileURLToPath(new URL(name, import.meta.url));
export const SLIPWAY = [process.execPath, beside("../../dist/cli/main.js")];

/** `output` gives what it printed, and throws if it failed. */
export function start([program, ...args], env = process.env) {
  const child = spawn("setpriv", ["--pdeathsig=KILL", "--", program, ...args], {
    env,
    stdio: ["pipe", "pipe", "pipe"],
  });
  const printed = { stdout: "", stderr: "" };
  for (const name of ["stdout", "stderr"]) child[name].on("data", (text) => (printed[name] += text));
  const ended = once(child, "close");
  const failure = () =>
    new Error(`${args.join(" ").slice(0, 300)}\n${printed.stdout.slice(-3000)}${printed.stderr.slice(-3000)}`);
  return {
    async output(input) {
      if (input) input.pipe(child.stdin);
      else child.stdin.end();
      if ((await ended)[0] !== 0) throw failure();
      return printed.stdout;
    },
    prints: (text) =>
      new Promise((resolve, reject) => {
        const look = () => (printed.stdout + printed.stderr).includes(text) && resolve();
        for (const name of ["stdout", "stderr"]) child[name].on("data", look);
        ended.then(() => reject(failure()));
      }),
    stop() {
      child.kill("SIGKILL");
      return ended;
    },
  };
}

export const run = (argv, env) => start(argv, env).output();

/** A new home's environment, without the user's own settings. */
export const envOf = (home, more = {}) => ({
  ...Object.fromEntries(Object.entries(process.env).filter(([name]) => !/^SLIPWAY_(?!CACHE|NATS_SERVER)/.test(name))),
  SLIPWAY_HOME: home,
  SLIPWAY_CHECK_EVERY: "0",
  ...more,
});
