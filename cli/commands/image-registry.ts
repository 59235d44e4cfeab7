import { text } from "node:stream/consumers";
import { isRegistryAddress } from "../../lib/images/reference.js";
import { aliasOf, type CliCommand, type GlobalFlags, notEmpty } from "../arguments/command.js";
import { insecureOption } from "../arguments/options.js";
import { reportImage } from "../images/store.js";
import type { Output } from "../output/output.js";
import { ask } from "../output/prompt.js";
import { withSession } from "../session/session.js";
import type { DefineCommand } from "./image-store.js";

type Flags = GlobalFlags & { insecure?: boolean; username?: string; password?: string; passwordStdin?: boolean };

function pull(command: CliCommand, output: Output): void {
  command
    .description("add an image to the store from an OCI registry")
    .argument("<name>", "the image")
    .with(insecureOption)
    .example("registry.example.com/shop:v1")
    .run(async (flags: Flags, name: string) => {
      const { pullImage } = await import("../images/transfer.js");
      await withSession(output, flags, async (session) =>
        reportImage(output, "Pulled", await pullImage(session, name, flags.insecure)),
      );
    });
}

function push(command: CliCommand, output: Output): void {
  command
    .description("push an image from the store to an OCI registry")
    .argument("<name>", "the image")
    .argument("[target]", "the image's name in the registry (default: its own name)")
    .with(insecureOption)
    .example("shop:v1 registry.example.com/shop:v1")
    .run(async (flags: Flags, name: string, target: string = name) => {
      const { pushStored } = await import("../images/transfer.js");
      await withSession(output, flags, (session) => pushStored(session, name, target, flags.insecure));
    });
}

async function registryNamed(command: CliCommand, given: string): Promise<string> {
  const { registryOf } = await import("../../lib/images/docker-logins.js");
  const registry = registryOf(given);
  return isRegistryAddress(registry) ? registry : command.error("the registry must be HOST or HOST:PORT");
}

function login(command: CliCommand, output: Output): void {
  command
    .description("log in to an OCI registry, and save the login where Docker keeps its own")
    .argument("<registry>", "HOST or HOST:PORT")
    .with(insecureOption)
    .option("-u, --username <name>", "the user name", notEmpty)
    .option("--password-stdin", "read the password from standard input")
    .option("-p, --password <password>", "the password; other users can see it in the process list")
    .addOption(aliasOf("password", "--passwd <password>"))
    .example("registry.example.com")
    .run(async (flags: Flags, given: string) => {
      const registry = await registryNamed(command, given);
      const asked = async (question: string, hidden: boolean): Promise<string> =>
        process.stdin.isTTY ? ask(question, { hidden }) : "";
      const username = flags.username ?? (await asked("User: ", false));
      const piped = flags.passwordStdin ? (await text(process.stdin)).replace(/\r?\n$/, "") : undefined;
      const password = piped ?? flags.password ?? (await asked("Password: ", true));
      if (!username || !password) command.error("a user and a password are needed: give -u NAME --password-stdin");
      const { connectRegistry } = await import("../../lib/images/registry-client.js");
      const client = await connectRegistry(registry, { insecure: flags.insecure, login: { username, password } });
      await client.call("GET", "./", [200]);
      const { saveLogin } = await import("../../lib/images/docker-logins.js");
      const keptIn = await saveLogin(registry, { username, password });
      output.result({ registry, username, keptIn }, [`Logged in to ${registry}; the login is kept in ${keptIn}`]);
    });
}

function logout(command: CliCommand, output: Output): void {
  command
    .description("delete the saved login of an OCI registry")
    .argument("<registry>", "HOST or HOST:PORT")
    .example("registry.example.com")
    .action(async (given: string) => {
      const registry = await registryNamed(command, given);
      const { saveLogin } = await import("../../lib/images/docker-logins.js");
      await saveLogin(registry, undefined);
      output.result({ registry }, [`Logged out of ${registry}`]);
    });
}

export const REGISTRY_COMMANDS: Record<string, DefineCommand> = { pull, push, login, logout };
