import { type CliCommand, notEmpty } from "../arguments/command.js";
import { readClusterfileBytes } from "../arguments/local-files.js";
import type { Input } from "../import/import-files.js";
import type { Output } from "../output/output.js";

export function addImportCommand(program: CliCommand, output: Output): void {
  program
    .command("import")
    .description(
      "print a Clusterfile from the files of sealos, KubeKey, k0sctl or Kubespray, without connecting to anything",
    )
    .argument("<file>", "that tool's list of hosts, or - for standard input")
    .argument("[more...]", "further files of settings, such as KubeKey 4's Config or Ansible's extra variables")
    .option("--kubernetes <version>", "name an image of this version of Kubernetes, instead of the file's", notEmpty)
    .example("inventory/mycluster/inventory.ini > Clusterfile")
    .run(async ({ kubernetes }: { kubernetes?: string }, file: string, more: string[]) => {
      const { importFiles } = await import("../import/import-files.js");
      const read = async (name: string): Promise<Input> => ({ name, content: await readClusterfileBytes(name) });
      const imported = importFiles([await read(file), ...(await Promise.all(more.map(read)))], kubernetes);
      if (!output.json) output.verbatim(imported.clusterfile);
      output.resultWithWarnings(imported, []);
      output.notes([
        `Create the image with: ${imported.imageCommand}`,
        ...imported.variables.map(({ name, holds }) => `Export ${name} with the value of ${holds}.`),
      ]);
    });
}
