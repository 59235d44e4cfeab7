import type { Command } from "commander";
import type { Image } from "../../lib/contracts/types.js";
import { required } from "../../lib/format-version.js";
import { openArchive } from "../arguments/local-files.js";
import { aliasOf, type GlobalFlags, notEmpty } from "../arguments/options.js";
import { getImage, loadArchive, renderImage, renderImages, reportImage, storedImages } from "../images/store.js";
import { byteBar } from "../output/byte-bar.js";
import type { Output } from "../output/output.js";
import { checkDestination, replaceFile } from "../output/replace-file.js";
import { formatBytes } from "../output/text.js";
import { withSession } from "../session/session.js";

export type DefineCommand = (command: Command, output: Output) => void;

function ls(command: Command, output: Output): void {
  command.description("list the images in the store").action(() =>
    withSession(output, command.optsWithGlobals(), async ({ api }) => {
      const images = await storedImages(api);
      output.result(images, renderImages(images));
    }),
  );
}

function inspect(command: Command, output: Output): void {
  command.description("show one image").argument("<name>", "the image");
  command.action((name: string) =>
    withSession(output, command.optsWithGlobals(), async (session) => {
      const image = await getImage(session, name);
      output.result(image, renderImage(image));
    }),
  );
}

function tag(command: Command, output: Output): void {
  command.description("give an image another name").argument("<name>", "the image").argument("<new-name>");
  command.action((name: string, newName: string) =>
    withSession(output, command.optsWithGlobals(), async ({ api }) => {
      reportImage(output, "Tagged", required((await api.images.tagImage({ name, newName })).image, "the image"));
    }),
  );
}

function rm(command: Command, output: Output): void {
  command
    .description("remove names, and the layers that nothing else needs")
    .argument("<names...>", "the images")
    .option("-f, --force", "also the last name of an image that a cluster runs");
  command.action((names: string[], { force = false }: { force?: boolean }) =>
    withSession(output, command.optsWithGlobals(), async (session) => {
      const images = new Map<string, Image>();
      for (const name of names) await getImage(session, name).then((image) => images.set(image.name, image));
      for (const name of images.keys()) {
        await session.api.images.removeImage({ name, force });
        output.print([`Removed ${name}`]);
      }
      output.result([...images.values()], []);
    }),
  );
}

function save(command: Command, output: Output): void {
  command
    .description("write an image to an OCI archive")
    .argument("<name>", "the image")
    .option("--to <file>", "the archive", notEmpty)
    .addOption(aliasOf("to", "-o, --output <file>"))
    .option("--since <name>", "leave out the layers of this image, which the receiver has", notEmpty);
  command.action(async (name: string) => {
    const flags = command.optsWithGlobals<GlobalFlags & { to?: string; since?: string }>();
    const file = flags.to ?? command.error("a file is needed: give it with --to FILE");
    await checkDestination(file);
    await withSession(output, flags, async (session) => {
      const image = await getImage(session, name);
      let total = 0;
      async function* chunks(): AsyncGenerator<Uint8Array> {
        for await (const { chunk, totalBytes } of session.api.images.saveImage({ name, since: flags.since ?? "" })) {
          total = totalBytes;
          yield chunk;
        }
      }
      const sizeBytes = await replaceFile(file, byteBar(output, name, () => total)(chunks()), { mode: 0o644 });
      const saved = { name: image.name, digest: image.digest, file, sizeBytes };
      output.result(saved, [`Saved ${image.name} to ${file} (${formatBytes(sizeBytes)}, ${image.digest})`]);
    });
  });
}

function load(command: Command, output: Output): void {
  command
    .description("add an archive to the store")
    .argument("[file]", "an OCI archive, or sealer's")
    .option("--name <name>", "store it under this name, instead of the one in the archive")
    .addOption(aliasOf("input", "-i, --input <file>"));
  command.action(async (file?: string) => {
    const flags = command.optsWithGlobals<GlobalFlags & { name?: string; input?: string }>();
    const archive = await openArchive(file ?? flags.input ?? command.error("an archive is needed"));
    await withSession(output, flags, async (session) => {
      reportImage(output, "Loaded", await loadArchive(session, flags.name ?? "", archive));
    });
  });
}

export const STORE_COMMANDS: Record<string, DefineCommand> = { ls, inspect, tag, rm, save, load };
