import { formatBytes } from "../../lib/bytes.js";
import type { Image } from "../../lib/contracts/types.js";
import { required } from "../../lib/errors.js";
import { aliasOf, type CliCommand, type GlobalFlags, notEmpty } from "../arguments/command.js";
import { openArchive } from "../arguments/local-files.js";
import { getImage, loadArchive, renderImage, renderImages, reportImage, storedImages } from "../images/store.js";
import { byteBar } from "../output/byte-bar.js";
import type { Output } from "../output/output.js";
import { checkDestination, replaceFile } from "../output/replace-file.js";
import { type Session, withSession } from "../session/session.js";
import { chunksOf } from "../transfer/chunks-of.js";

export type DefineCommand = (command: CliCommand, output: Output) => void;

function ls(command: CliCommand, output: Output): void {
  command
    .description("list the images in Slipway's image store")
    .example("--json")
    .run((flags: GlobalFlags) =>
      withSession(output, flags, async ({ api }) => {
        const images = await storedImages(api);
        output.result(images, renderImages(images));
      }),
    );
}

function inspect(command: CliCommand, output: Output): void {
  command
    .description("show an image's digest, apps, container images and labels")
    .argument("<name>", "the image")
    .option("--sbom", "print its parts and container images as a CycloneDX document")
    .example("kubernetes:v1.34.3")
    .run((flags: GlobalFlags & { sbom?: boolean }, name: string) =>
      withSession(output, flags, async ({ api }) => {
        if (flags.sbom) return output.verbatim(`${(await api.images.getImageSbom({ name })).cyclonedx}\n`);
        const { image, signatures } = await api.images.getImage({ name });
        output.result(image, renderImage(required(image, "the image"), signatures.length));
      }),
    );
}

function tag(command: CliCommand, output: Output): void {
  command
    .description("give an image an additional name")
    .argument("<name>", "the image")
    .argument("<new-name>", "the name to add")
    .example("shop:v1 registry.example.com/shop:v1")
    .run((flags: GlobalFlags, name: string, newName: string) =>
      withSession(output, flags, async ({ api }) => {
        reportImage(output, "Tagged", required((await api.images.tagImage({ name, newName })).image, "the image"));
      }),
    );
}

function rm(command: CliCommand, output: Output): void {
  command
    .description("remove images from the store, with the layers that no other image needs")
    .argument("<names...>", "the images")
    .option("-f, --force", "remove an image's last name even if a cluster runs that image")
    .example("shop:v1")
    .run(({ force = false, ...flags }: GlobalFlags & { force?: boolean }, names: string[]) =>
      withSession(output, flags, async (session) => {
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

async function saveImage(session: Session, name: string, since: string, file: string): Promise<void> {
  const { api, output } = session;
  const image = await getImage(session, name);
  let totalBytes = 0;
  const chunks = chunksOf(api.images.saveImage({ name, since }), (piece) => (totalBytes = piece.totalBytes));
  const sizeBytes = await replaceFile(file, byteBar(output, name, () => totalBytes)(chunks), { mode: 0o644 });
  const saved = { name: image.name, digest: image.digest, file, sizeBytes };
  output.result(saved, [`Saved ${image.name} to ${file} (${formatBytes(sizeBytes)}, ${image.digest})`]);
}

function save(command: CliCommand, output: Output): void {
  command
    .description("write an image to an OCI archive, for example to take it to an offline site")
    .argument("<name>", "the image")
    .option("--to <file>", "the archive to write (required)", notEmpty)
    .addOption(aliasOf("to", "-o, --output <file>"))
    .option("--since <name>", "leave out the layers of this other image, which the receiver already has", notEmpty)
    .example("kubernetes:v1.34.3 --to kubernetes.tar")
    .run(async (flags: GlobalFlags & { to?: string; since?: string }, name: string) => {
      const file = flags.to ?? command.error("a file is needed: give it with --to FILE");
      await checkDestination(file);
      await withSession(output, flags, (session) => saveImage(session, name, flags.since ?? "", file));
    });
}

function load(command: CliCommand, output: Output): void {
  command
    .description("add an image to the store from an archive")
    .argument("[file]", "an OCI archive, or an archive that the sealer tool saved")
    .option("--name <name>", "the image's name in the store (default: the name in the archive)")
    .addOption(aliasOf("input", "-i, --input <file>"))
    .example("kubernetes.tar")
    .run(async (flags: GlobalFlags & { name?: string; input?: string }, file?: string) => {
      const archive = await openArchive(file ?? flags.input ?? command.error("an archive is needed"));
      await withSession(output, flags, async (session) => {
        reportImage(output, "Loaded", await loadArchive(session, flags.name ?? "", archive));
      });
    });
}

export const STORE_COMMANDS: Record<string, DefineCommand> = { ls, inspect, tag, rm, save, load };
