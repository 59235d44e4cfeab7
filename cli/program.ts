import { CommanderError } from "commander";
import { badInput } from "../lib/errors.js";
import { SLIPWAY_VERSION } from "../lib/package-path.js";
import { CliCommand, globalOptions } from "./arguments/command.js";
import { addAccessCommands } from "./commands/access.js";
import { addAuditCommand } from "./commands/audit.js";
import { addCompletionCommands } from "./commands/completion.js";
import { addConsoleCommand } from "./commands/console.js";
import { addCredentialsCommand } from "./commands/credentials.js";
import { addExecCommand } from "./commands/hosts.js";
import { addImageCommands } from "./commands/image.js";
import { addImportCommand } from "./commands/import.js";
import { addKubeconfigCommands } from "./commands/kubeconfig.js";
import { addLabCommands } from "./commands/lab.js";
import { addOperationCommands } from "./commands/operation.js";
import { addRecordCommands } from "./commands/records.js";
import { addRegistryCommands } from "./commands/registry.js";
import { addSecurityCheckCommand } from "./commands/security.js";
import { addServeCommand } from "./commands/serve.js";
import { addStateCommands } from "./commands/state.js";
import { addStatusCommands } from "./commands/status.js";
import { addValidateCommand } from "./commands/validate.js";
import { addWorkflowCommands } from "./commands/workflows.js";
import type { Output } from "./output/output.js";

/** The commands under each heading of `slipway --help`. */
const SECTIONS: Record<string, ((program: CliCommand, output: Output) => void)[]> = {
  "Install and change a cluster:": [addValidateCommand, addImportCommand, addWorkflowCommands],
  "Inspect and use a cluster:": [
    addStatusCommands,
    addSecurityCheckCommand,
    addKubeconfigCommands,
    addExecCommand,
    addOperationCommands,
    addAuditCommand,
    addConsoleCommand,
  ],
  "Manage images:": [addImageCommands, addRegistryCommands],
  "Manage Slipway's own records:": [addRecordCommands, addStateCommands],
  "Run Slipway as a server:": [addServeCommand, addCredentialsCommand, addAccessCommands],
  "Other commands:": [addLabCommands, addCompletionCommands],
};

const DESCRIPTION = `Slipway installs, scales, repairs and upgrades Kubernetes clusters over SSH.

A cluster image holds Kubernetes and everything else that the hosts need, so they can be offline. A Clusterfile is the YAML file that names the image and the hosts.

To start, make an image with \`slipway image create\`, write a Clusterfile, and run \`slipway apply -f Clusterfile\`.`;

function* commandsIn(command: CliCommand): Generator<CliCommand> {
  yield command;
  for (const subcommand of command.commands) yield* commandsIn(subcommand as CliCommand);
}

/** Defines every command. Help and version text goes to `writeOut`, and a usage error is thrown. */
export function createProgram(output: Output, writeOut: (text: string) => void = () => undefined): CliCommand {
  const program = new CliCommand("slipway")
    .description(DESCRIPTION)
    .version(SLIPWAY_VERSION)
    .enablePositionalOptions()
    // With each command's arguments in the list, no room would be left to wrap the descriptions.
    .configureHelp({ subcommandTerm: (command) => [command.name(), ...command.aliases()].join("|") })
    .exitOverride()
    .configureOutput({ writeOut, outputError: () => undefined });
  for (const [heading, definitions] of Object.entries(SECTIONS)) {
    program.commandsGroup(heading);
    for (const addCommands of definitions) addCommands(program, output);
  }
  program
    .helpCommand(true)
    .command("version", { hidden: true })
    .action(() => output.result({ version: SLIPWAY_VERSION }, [SLIPWAY_VERSION]));
  for (const command of commandsIn(program)) command.with(globalOptions);
  return program;
}

export async function runProgram(args: string[], output: Output): Promise<void> {
  let printed = "";
  const program = createProgram(output, (text) => (printed += text));
  let reached = program;
  for (const command of commandsIn(program)) {
    command.hook("preSubcommand", (_parent, subcommand) => {
      reached = subcommand as CliCommand;
    });
  }
  try {
    await program.parseAsync(args, { from: "user" });
  } catch (error) {
    if (!(error instanceof CommanderError)) throw error;
    if (error.exitCode !== 0) {
      throw badInput({ code: "USAGE", message: usageMessage(error), next: `see \`${reached.path} --help\`` });
    }
    const json = error.code === "commander.version" ? { version: SLIPWAY_VERSION } : { help: printed };
    output.result(json, printed.trimEnd().split("\n"));
  }
}

function usageMessage({ code, message }: CommanderError): string {
  if (code === "commander.help") return "a command is needed";
  // The value after a mistyped flag is left out, since it may be a password.
  const safe = message.replace(/(unknown option '(?:--[^=']*(?==)|-[^-])).*'/s, "$1'");
  return safe.replace(/^error: /, "").replaceAll("\n", " ");
}
