import { expect, test } from "vitest";
import { createProgram } from "../../../cli/program.js";

test("every command has an example that it accepts", async () => {
  const program = createProgram({});
  const runnable = (command) => {
    const visible = command
      .createHelp()
      .visibleCommands(command)
      .filter((each) => each.name() !== "help");
    // `backup` runs by itself, and also has the subcommand `verify`.
    return [...(command._actionHandler ? [command] : []), ...visible.flatMap(runnable)];
  };
  const [commands, ran] = [runnable(program), []];
  expect(commands.map(({ path }) => path)).toEqual(expect.arrayContaining(["slipway backup", "slipway backup verify"]));
  for (const command of commands) {
    expect(command.exampleArguments, command.path).toBeTypeOf("string");
    command.action(() => void ran.push(command.path));
    const [, ...args] = `${command.path} ${command.exampleArguments}`.trim().split(" ");
    await program.parseAsync(args, { from: "user" });
  }
  expect(ran).toEqual(commands.map(({ path }) => path));
});
