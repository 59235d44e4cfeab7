import type { Command } from "commander";
import type { Output } from "../output/output.js";
import { MAKE_COMMANDS } from "./image-make.js";
import { REGISTRY_COMMANDS } from "./image-registry.js";
import { STORE_COMMANDS } from "./image-store.js";

/** sealer has these at the top, some under another name. */
const SEALERS_NAMES: Record<string, string> = { ls: "images", rm: "rmi" };

export function addImageCommands(program: Command, output: Output): void {
  const group = program.command("image").description("make, store and carry cluster images");
  for (const [name, define] of Object.entries({ ...MAKE_COMMANDS, ...STORE_COMMANDS, ...REGISTRY_COMMANDS })) {
    define(group.command(name), output);
    if (name !== "create") define(program.command(SEALERS_NAMES[name] ?? name, { hidden: true }), output);
  }
  group.commands.find((command) => command.name() === "ls")?.alias("list");
}
