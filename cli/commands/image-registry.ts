import { text } from "node:stream/consumers";
import type { Command } from "commander";
import { badInput } from "../../lib/errors.js";
import { connectRegistry } from "../../lib/images/connect-registry.js";
import { registryOf, saveLogin } from "../../lib/images/docker-logins.js";
import { readImage } from "../../lib/images/read-image.js";
import { checkImageName, isRegistryAddress } from "../../lib/images/reference.js";
import { pushImage } from "../../lib/images/transfer-image.js";
import { addInsecureOption, aliasOf, type GlobalFlags, notEmpty } from "../arguments/options.js";
import { getImage, pullImage, reportImage, storedSource } from "../images/store.js";
import { ask } from "../output/ask.js";
import { byteBar } from "../output/byte-bar.js";
import type { Output } from "../output/output.js";
import { withSession } from "../session/session.js";
import type { DefineCommand } from "./image-store.js";

type Flags = GlobalFlags & { insecure?: boolean; username?: string; password?: string; passwordStdin?: boolean };

function pull(command: Command, output: Output): void {
  addInsecureOption(command.description("add an image from a registry to the store").argument("<name>", "the image"));
  command.action((name: string, { insecure }: Flags) =>
    withSession(output, command.optsWithGlobals(), async (session) => {
      reportImage(output, "Pulled", await pullImage(session, name, insecure));
    }),
  );
}

function push(command: Command, output: Output): void {
  addInsecureOption(command.description("send an image to a registry"))
    .argument("<name>", "the image")
    .argument("[target]", "its name in the registry, if that is another");
  command.action((name: string, target = name, { insecure }: Flags) =>
    withSession(output, command.optsWithGlobals(), async (session) => {
      const [image, reference] = [await getImage(session, name), checkImageName(target)];
      if (!reference.namesRegistry) {
        const next = `add a target, as in \`slipway image push ${name} registry.example.com/${target}\``;
        throw badInput({ code: "NO_REGISTRY", message: `${target} names no registry`, next });
      }
      if (reference.digest && reference.digest !== image.digest) {
        const message = `${name} has the digest ${image.digest}, and not the one in ${target}`;
        throw badInput({ code: "BAD_IMAGE_NAME", message, next: "name the target by a tag" });
      }
      const registry = await connectRegistry(reference.registry, { insecure });
      const bar = byteBar(output, target, () => image.sizeBytes);
      await pushImage(registry, reference, await readImage(storedSource(session, image)), bar);
      reportImage(output, "Pushed", { ...image, name: target });
    }),
  );
}

function registryNamed(command: Command, given: string): string {
  const registry = registryOf(given);
  return isRegistryAddress(registry) ? registry : command.error("the registry must be HOST or HOST:PORT");
}

function login(command: Command, output: Output): void {
  addInsecureOption(command.description("check a registry login, and save it where Docker does"))
    .argument("<registry>", "HOST or HOST:PORT")
    .option("-u, --username <name>", "the user", notEmpty)
    .option("--password-stdin", "read the password from standard input")
    .option("-p, --password <password>", "the password, which other users of this machine can then see")
    .addOption(aliasOf("password", "--passwd <password>"));
  command.action(async (given: string, flags: Flags) => {
    const registry = registryNamed(command, given);
    const asked = async (question: string, hidden: boolean): Promise<string> =>
      process.stdin.isTTY ? ask(question, { hidden }) : "";
    const username = flags.username ?? (await asked("User: ", false));
    const piped = flags.passwordStdin ? (await text(process.stdin)).replace(/\r?\n$/, "") : undefined;
    const password = piped ?? flags.password ?? (await asked("Password: ", true));
    if (!username || !password) command.error("a user and a password are needed: give -u NAME --password-stdin");
    const client = await connectRegistry(registry, { insecure: flags.insecure, login: { username, password } });
    await client.call("GET", "./", [200]);
    const keptIn = await saveLogin(registry, { username, password });
    output.result({ registry, username, keptIn }, [`Logged in to ${registry}; the login is kept in ${keptIn}`]);
  });
}

function logout(command: Command, output: Output): void {
  command.description("forget a registry login").argument("<registry>", "HOST or HOST:PORT");
  command.action(async (given: string) => {
    const registry = registryNamed(command, given);
    await saveLogin(registry, undefined);
    output.result({ registry }, [`Logged out of ${registry}`]);
  });
}

export const REGISTRY_COMMANDS: Record<string, DefineCommand> = { pull, push, login, logout };
