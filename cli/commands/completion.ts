import { Argument, type Command } from "commander";
import type { CliCommand } from "../arguments/command.js";
import type { Output } from "../output/output.js";

// Each script asks the program for candidates, so it cannot go out of date. If there are none, the shell offers files.
const SCRIPTS: Record<string, string> = {
  bash: `_slipway() { mapfile -t COMPREPLY < <(slipway __complete -- "\${COMP_WORDS[@]:1:COMP_CWORD}"); }
complete -o default -F _slipway slipway`,
  zsh: `_slipway() {
  local -a found=(\${(f)"$(slipway __complete -- "\${(@)words[2,CURRENT]}")"})
  if (( $#found )); then compadd -- $found; else _files; fi
}
compdef _slipway slipway`,
  fish: "complete -c slipway -a '(slipway __complete -- (commandline -opc)[2..] (commandline -ct | string collect -a))'",
};

/** Lists the completions of the last word, which is the one being typed. */
function candidatesFor(program: Command, words: string[]): string[] {
  const [typed = "", previous] = words.toReversed();
  let command = program;
  for (const word of words.slice(0, -1))
    command = command.commands.find((each) => [each.name(), ...each.aliases()].includes(word)) ?? command;
  const help = command.createHelp();
  const option = command.options.find(
    ({ long, short, required }) => required && previous && [long, short].includes(previous),
  );
  if (option) return (option.argChoices ?? []).filter((choice) => choice.startsWith(typed));
  const all = typed.startsWith("-")
    ? help.visibleOptions(command).flatMap(({ long }) => long ?? [])
    : [
        ...help.visibleCommands(command).map((each) => each.name()),
        ...command.registeredArguments.flatMap(({ argChoices = [] }) => argChoices),
      ];
  return all.filter((word) => word.startsWith(typed));
}

export function addCompletionCommands(program: CliCommand, output: Output): void {
  program
    .command("completion")
    .description("print a shell's tab completion script")
    .addArgument(new Argument("<shell>", "the shell to complete in").choices(Object.keys(SCRIPTS)))
    .example("bash")
    .action((shell: string) => output.result({ script: SCRIPTS[shell] }, SCRIPTS[shell]?.split("\n") ?? []));
  program
    .command("__complete", { hidden: true })
    .argument("[words...]")
    .action((words: string[]) => output.print(candidatesFor(program, words)));
}
