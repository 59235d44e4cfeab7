import type { Command } from "commander";
import { required } from "../../lib/contracts/format-version.js";
import { aliasOf, type GlobalFlags } from "../arguments/options.js";
import { openArchive, uploadImage } from "../operations/upload-image.js";
import type { Output } from "../output/output.js";
import { formatBytes, table } from "../output/text.js";
import { withSession } from "../session/session.js";

export function addImageCommands(program: Command, output: Output): void {
  const group = program.command("image").description("manage the store of cluster images");
  defineLoad(group.command("load"), output);
  defineList(group.command("ls").alias("list"), output);
  defineInspect(group.command("inspect"), output);
  // sealer has them at the top.
  defineLoad(program.command("load", { hidden: true }), output);
  defineList(program.command("images", { hidden: true }), output);
  defineInspect(program.command("inspect", { hidden: true }), output);
}

function defineLoad(command: Command, output: Output): void {
  command
    .description("add an OCI archive to the store")
    .argument("[file]", "the archive")
    .option("--name <name>", "store it under this name, instead of the one in the archive")
    .addOption(aliasOf("input", "-i, --input <file>"))
    .action(async (file?: string) => {
      const flags = command.optsWithGlobals<GlobalFlags & { name?: string; input?: string }>();
      const archive = await openArchive(file ?? flags.input ?? command.error("an archive is needed"));
      await withSession(output, flags, async (session) => {
        const image = await uploadImage(session, archive, flags.name ?? "");
        output.result(image, [`Loaded ${image.name} (${formatBytes(image.sizeBytes)}, ${image.digest})`]);
      });
    });
}

function defineList(command: Command, output: Output): void {
  command.description("list the images in the store").action(() =>
    withSession(output, command.optsWithGlobals(), async ({ api }) => {
      const { images } = await api.images.listImages({});
      const rows = images.map(({ name, digest, sizeBytes, architectures }) => [
        name,
        digest.replace("sha256:", "").slice(0, 12),
        formatBytes(sizeBytes),
        architectures.join(","),
      ]);
      output.result(images, table([["NAME", "DIGEST", "SIZE", "ARCHITECTURES"], ...rows]));
    }),
  );
}

function defineInspect(command: Command, output: Output): void {
  command
    .description("show one image")
    .argument("<name>", "the image")
    .action((name: string) =>
      withSession(output, command.optsWithGlobals(), async ({ api }) => {
        const image = required((await api.images.getImage({ name })).image, "the image");
        const facts = [
          ["Name", image.name],
          ["Digest", image.digest],
          ["Size", formatBytes(image.sizeBytes)],
          ["Architectures", image.architectures.join(", ")],
          ...Object.entries(image.labels).map(([key, value]) => ["Label", `${key}=${value}`]),
        ];
        output.result(image, table(facts));
      }),
    );
}
