import { Command, InvalidArgumentError, Option } from "commander";
import { parseDuration } from "../../lib/duration.js";

/** Adds options that several commands share. */
export type OptionGroup = (command: CliCommand) => unknown;

/** Commander's Command, with the shorthands that every command definition uses. */
export class CliCommand extends Command {
  /** The arguments of the example in the command's help. */
  exampleArguments: string | undefined;

  override createCommand(name?: string): CliCommand {
    return new CliCommand(name);
  }

  /** The words that a user types, such as `slipway image ls`. */
  get path(): string {
    return this.parent instanceof CliCommand ? `${this.parent.path} ${this.name()}` : this.name();
  }

  example(args: string): this {
    this.exampleArguments = args;
    return this.addHelpText("after", `\nExample:\n  ${this.path} ${args}`);
  }

  with(...groups: OptionGroup[]): this {
    for (const addOptions of groups) addOptions(this);
    return this;
  }

  /** Like `action`, but the handler gets the flags first, including the global ones, and then the arguments. */
  run<Flags extends object, Args extends unknown[]>(handler: (flags: Flags, ...args: Args) => unknown): this {
    return this.action(async () => void (await handler(this.optsWithGlobals(), ...(this.processedArgs as Args))));
  }
}

export interface GlobalFlags {
  cluster?: string;
  server?: string;
  config?: string;
}

/** These are declared on every command and group, so that they may come before or after a subcommand's name. */
export const globalOptions: OptionGroup = (command) =>
  command
    .optionsGroup("Options of every command:")
    .option("-c, --cluster <name>", "the cluster to work on; not needed if there is only one", notEmpty)
    .addOption(aliasOf("cluster", "--cluster-name <name>").argParser(notEmpty))
    .option("--server <address>", "use the Slipway server at HOST:PORT instead of an embedded one", notEmpty)
    .option("--config <file>", "read Slipway's own settings from this JSON file", notEmpty)
    .option("--json", "print the result as one JSON value on standard output");

/** A hidden option that accepts sealer's spelling of one of Slipway's flags. */
class AliasOption extends Option {
  constructor(
    flags: string,
    private readonly target: string,
  ) {
    super(flags);
    this.hideHelp();
  }

  override attributeName(): string {
    return this.target;
  }
}

export const aliasOf = (target: string, flags: string): Option => new AliasOption(flags, target);

export const repeated = (value: string, earlier: string[] = []): string[] => [...earlier, value];

export const splitAtCommas = (values: string[] = []): string[] => values.flatMap((value) => value.split(","));

/** Parses a comma-separated list. The option may also be repeated. */
export function listOf(
  isValid: (item: string) => boolean,
  what: string,
): (text: string, earlier?: string[]) => string[] {
  return (text, earlier = []) => {
    if (text.split(",").every(isValid)) return [...earlier, ...text.split(",")];
    throw new InvalidArgumentError(`It must be ${what}, separated by commas.`);
  };
}

/** Rejects an empty value, so that an unset shell variable does not silently select the only cluster or the local server. */
export function notEmpty(text: string): string {
  if (text) return text;
  throw new InvalidArgumentError("It must not be empty.");
}

export function wholeNumber(lowest: number, highest: number): (text: string) => number {
  return (text) => {
    if (/^\d+$/.test(text) && Number(text) >= lowest && Number(text) <= highest) return Number(text);
    throw new InvalidArgumentError(`It must be a whole number from ${lowest} to ${highest}.`);
  };
}

export const HUNDRED_YEARS_SECONDS: number = 100 * 365 * 86_400;

/** Parses a duration into seconds. `advice` is the error message for a value that is malformed or out of range. */
export function duration(shortestSeconds: number, longestSeconds: number, advice: string): (text: string) => number {
  return (text) => {
    const seconds = parseDuration(text) ?? -1;
    if (seconds >= shortestSeconds && seconds <= longestSeconds) return seconds;
    throw new InvalidArgumentError(advice);
  };
}

export const lifetime = duration(1, HUNDRED_YEARS_SECONDS, "It must be a time such as 12h, 90d or 1y.");
