import { execFileSync } from "node:child_process";
import { readdirSync, readFileSync } from "node:fs";
import { packagePath } from "../../lib/package-path.js";
import { EXPANSION, ShellCommands } from "./shell-commands.js";

export interface ProgramCall {
  file: string;
  program: string;
  args: string[];
}

/** Commands that run another, with the number of their own operands that come first. */
const WRAPPERS: Record<string, number> = {
  ...{ command: 0, exec: 0, env: 0, setsid: 0, unshare: 0, nsenter: 0, xargs: 0, timeout: 1 },
  ...{ watch_files: 0, within: 1, remember: 1, part: 1 },
};
const OPTIONS_WITH_A_VALUE = ["--kill-after", "-rd", "-u"];
const INLINE_CODE = /renderCode\(\s*(?:"((?:\\.|[^"\\])*)"|'((?:\\.|[^'\\])*)')/g;

/** The code that Slipway and its base image run on hosts, by file: scripts, and the one-liners in TypeScript. */
function hostScripts(): [file: string, code: string][] {
  const files = ["lib", "services", "deploy/base-image"].flatMap((top) =>
    readdirSync(packagePath(top), { recursive: true, encoding: "utf8" }).map((path) => `${top}/${path}`),
  );
  return files.flatMap((file): [string, string][] => {
    if (!/\.(sh|ts)$/.test(file)) return [];
    const text = readFileSync(packagePath(file), "utf8");
    if (file.endsWith(".sh")) return [[file, text]];
    const unescaped = (code: string): string => code.replace(/\\(.)/g, (_, next) => (next === "n" ? "\n" : next));
    return [...text.matchAll(INLINE_CODE)].map(([, double, single = ""]) => [file, unescaped(double ?? single)]);
  });
}

function wrapped([name = "", ...args]: string[]): string[][] {
  if (name === "trap") return new ShellCommands(args[0] ?? "").commands;
  if (name === "bash") {
    const code = args.find((_, index) => /^-e?c$/.test(args[index - 1] ?? ""));
    return new ShellCommands(code ?? "").commands;
  }
  if (name === "find" && args.includes("-exec")) return [args.slice(args.indexOf("-exec") + 1, args.indexOf("{}"))];
  if (!Object.hasOwn(WRAPPERS, name) || (name === "command" && args[0] === "-v")) return [];
  const first = args.findIndex(
    (arg, index) => !/^-|=/.test(arg) && !OPTIONS_WITH_A_VALUE.includes(args[index - 1] ?? ""),
  );
  return first < 0 ? [] : [args.slice(first + (WRAPPERS[name] ?? 0))];
}

const withWrapped = (command: string[]): string[][] => [command, ...wrapped(command).flatMap(withWrapped)];

/** Every call of a program by its name. Builtins, the scripts' functions and computed names are left out. */
export function programCalls(scripts: [file: string, code: string][] = hostScripts()): ProgramCall[] {
  const parsed = scripts.map(([file, code]) => {
    try {
      const { commands, functions } = new ShellCommands(code);
      return { file, functions, commands: commands.flatMap(withWrapped) };
    } catch (cause) {
      throw new Error(`cannot find the commands in ${file}`, { cause });
    }
  });
  const builtins = execFileSync("bash", ["-c", "compgen -b"], { encoding: "utf8" }).split("\n");
  const own = new Set([...builtins, ...parsed.flatMap(({ functions }) => functions)]);
  return parsed.flatMap(({ file, commands }) =>
    commands
      .map(([program = "", ...args]) => ({ file, program, args }))
      .filter(({ program }) => !own.has(program) && !program.includes(EXPANSION)),
  );
}
