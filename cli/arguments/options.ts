import { type Command, InvalidArgumentError, Option } from "commander";
import { type Deadlines, parseDeadlines } from "../../lib/config/deadlines.js";
import type { Settings } from "../../lib/config/settings.js";
import type { HostSelection, OnFailure } from "../../lib/contracts/types.js";
import { parseDuration } from "../../lib/duration.js";
import { badInput } from "../../lib/errors.js";

export interface GlobalFlags {
  cluster?: string;
  server?: string;
  config?: string;
}

export interface ChangeFlags extends GlobalFlags {
  yes?: boolean;
  planDigest?: string;
  deadline?: string[];
  allowRemoval?: boolean;
  abandonVolumes?: boolean;
  waive?: string[];
  onFailure?: "rollback" | "keep";
}

export interface HostFlags {
  masters?: string[];
  nodes?: string[];
}

/** sealer's spelling of one of Slipway's flags. */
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

export function wholeNumber(lowest: number, highest: number): (text: string) => number {
  return (text) => {
    if (/^\d+$/.test(text) && Number(text) >= lowest && Number(text) <= highest) return Number(text);
    throw new InvalidArgumentError(`It must be a whole number from ${lowest} to ${highest}.`);
  };
}

/** An unset shell variable must not quietly select the only cluster, or the local server. */
export function notEmpty(text: string): string {
  if (text) return text;
  throw new InvalidArgumentError("It must not be empty.");
}

/** Declared at every level, so that they may stand before or after a subcommand. */
export function addGlobalOptions(command: Command): Command {
  return command
    .optionsGroup("Options of every command:")
    .option("-c, --cluster <name>", "the cluster; needless with only one", notEmpty)
    .addOption(aliasOf("cluster", "--cluster-name <name>").argParser(notEmpty))
    .option("--server <address>", "a Slipway server's HOST:PORT, instead of the embedded one", notEmpty)
    .option("--config <file>", "a JSON file of settings", notEmpty)
    .option("--json", "print one JSON value on standard output");
}

export type FileFlags = GlobalFlags & { file?: string };

export const UNRECORDED = "the Clusterfile of a cluster that this Slipway has no record of";

export function addFileOption(command: Command, description: string): Command {
  return command
    .option("-f, --file <file>", description, notEmpty)
    .addOption(aliasOf("file", "--Clusterfile <file>").argParser(notEmpty));
}

export function requireFile(command: Command): string {
  return command.opts<{ file?: string }>().file ?? command.error("a Clusterfile is needed: give it with -f FILE");
}

export function addYesOption(command: Command): Command {
  return command.option("-y, --yes", "do not ask before changing the cluster").addOption(aliasOf("yes", "--force"));
}

export function addDeadlineOption(command: Command): Command {
  const description = "how long a step may take, as drain=30m, or 2h for every phase; may be repeated";
  return command.option("--deadline <phase=time>", description, repeated);
}

export function deadlinesOf({ deadline = [] }: Pick<ChangeFlags, "deadline">): Deadlines {
  return parseDeadlines(deadline.join());
}

/** The flags of every command that changes a cluster. */
export function addChangeOptions(command: Command): Command {
  const description = "go ahead without asking if the plan has this digest, and refuse any other";
  return addDeadlineOption(addYesOption(command).option("--plan-digest <digest>", description, notEmpty));
}

export function addAbandonOption(command: Command): Command {
  return command.option("--abandon-volumes", "remove hosts even if pods keep data in local volumes there");
}

export function addRemovalOptions(command: Command): Command {
  return addAbandonOption(command).option(
    "--allow-removal",
    "let the file remove masters that answer, many workers, or hosts that were added after it",
  );
}

export function addOnFailureOption(command: Command): Command {
  const option = new Option("--on-failure <action>", "what becomes of a host that fails to join");
  return command.addOption(option.choices(["rollback", "keep"]).default("rollback"));
}

export function onFailureOf({ onFailure }: ChangeFlags): OnFailure {
  return onFailure === "keep" ? "ON_FAILURE_KEEP" : "ON_FAILURE_ROLLBACK";
}

export function addHostOptions(command: Command): Command {
  return command
    .option("-m, --masters <addresses>", "masters, as A,B or a range A-B", repeated)
    .option("-n, --nodes <addresses>", "workers, as A,B or a range A-B", repeated);
}

export function addWaiveOption(command: Command): Command {
  return command.option("--waive <checks>", "preflight checks to waive, as clock,swap", repeated);
}

export function waiversOf({ waive = [] }: ChangeFlags): string[] {
  return waive.flatMap((names) => names.split(","));
}

export function addInsecureOption(command: Command): Command {
  return command.option("--insecure", "accept a registry on plain HTTP, or with an unknown certificate");
}

export function addMirrorOption(command: Command): Command {
  const description = "download from URL/<site>/... or, given as SITE=URL, one site from URL/...; may be repeated";
  return command.option("--mirror <url>", description, repeated);
}

/** For a list with commas, which may also be repeated. */
export function listOf(
  isValid: (item: string) => boolean,
  what: string,
): (text: string, earlier?: string[]) => string[] {
  return (text, earlier = []) => {
    if (text.split(",").every(isValid)) return [...earlier, ...text.split(",")];
    throw new InvalidArgumentError(`It must be ${what}, joined by commas.`);
  };
}

export function lifetime(text: string): number {
  const seconds = parseDuration(text);
  if (seconds && seconds <= 100 * 365 * 86_400) return seconds;
  throw new InvalidArgumentError("It must be a time such as 12h, 90d or 1y.");
}

export interface SelectionFlags {
  roles?: string[];
  hosts?: string[];
}

export function addSelectionOptions(command: Command): Command {
  // An unset shell variable must never mean every host.
  return command
    .option("-r, --roles <roles>", "only hosts with one of these roles, as master,db", listOf(Boolean, "roles"))
    .option("--hosts <addresses>", "only these hosts, as A,B or a range A-B", listOf(Boolean, "addresses"));
}

export const selectionOf = ({ roles = [], hosts = [] }: SelectionFlags): HostSelection => ({ roles, addresses: hosts });

/** Single addresses, each under one flag only. */
export async function parseHosts({ masters = [], nodes = [] }: HostFlags): Promise<Required<HostFlags>> {
  const { parseAddresses } = await import("../../lib/clusterfile/addresses.js");
  const { addresses, problems } = parseAddresses([...masters, ...nodes]);
  if (problems.length > 0) throw badInput(...problems);
  if (addresses.length === 0) {
    throw badInput({ code: "NO_HOSTS", message: "no host is named", next: "name hosts with --masters or --nodes" });
  }
  return { masters: parseAddresses(masters).addresses, nodes: parseAddresses(nodes).addresses };
}

/** A comma starts a new entry only before another `KEY=`, so `CertSANs=a,b` stays whole. */
export function parseEnv(values: string[] = [], flag = "--env"): Record<string, string> {
  const entries = values.flatMap((value) => value.split(/,(?=[A-Za-z_][\w.-]*=)/));
  return Object.fromEntries(
    entries.map((entry) => {
      const [, name, value = ""] = /^([^\s=\p{C}]+)=(.*)$/su.exec(entry) ?? [];
      if (name && name !== "__proto__") return [name, value];
      // Any part of it may be a secret, so it is not quoted.
      throw badInput({
        code: "INVALID_ENV",
        message: `a value of ${flag} is not KEY=VALUE`,
        next: `write ${flag} KEY=VALUE`,
      });
    }),
  );
}

/** For a command that works on a server's own files, and would mislead if it took a client's settings. */
export async function serverSettings(command: Command): Promise<Settings> {
  const { loadSettings } = await import("../../lib/config/settings.js");
  const { config, server } = command.optsWithGlobals<GlobalFlags>();
  const settings = loadSettings({ server }, config);
  if (settings.server)
    command.error(
      `this works on a server's own files, but these are a client's settings (for ${settings.server}): give the server's, as in --config credentials/control/slipway.settings.json, and no --server or SLIPWAY_SERVER`,
    );
  return settings;
}
