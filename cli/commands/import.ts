import { Option } from "commander";
import { type CliCommand, type GlobalFlags, notEmpty } from "../arguments/command.js";
import { clusterfileFromFlags } from "../arguments/hosts-from-flags.js";
import { readClusterfileBytes } from "../arguments/local-files.js";
import { credentialOptions, type LoginFlags } from "../arguments/login-flags.js";
import type { Imported } from "../import/conclude-import.js";
import type { Input } from "../import/import-files.js";
import type { ImportedCluster, ImportedLogin } from "../import/imported-cluster.js";
import type { Output } from "../output/output.js";
import { withSession } from "../session/session.js";

interface ImportFlags extends GlobalFlags, LoginFlags {
  kubernetes?: string;
  fromCluster?: string;
}

function print(output: Output, imported: Imported): void {
  if (!output.json) output.verbatim(imported.clusterfile);
  output.resultWithWarnings(imported, []);
  output.notes([
    `Create the image with: ${imported.imageCommand}`,
    ...imported.variables.map(({ name, holds }) => `Export ${name} with the value of ${holds}.`),
  ]);
}

/** A secret that was typed on the command line becomes a variable. One that was named keeps its name. */
function loginOf(flags: LoginFlags, cluster: ImportedCluster): ImportedLogin {
  const stems = { passwd: "SSH_PASSWORD", pkPasswd: "SSH_KEY_PASSPHRASE", sudoPasswd: "SUDO_PASSWORD" } as const;
  const secrets = (["passwd", "pkPasswd", "sudoPasswd"] as const).flatMap((name) => [
    [`${name}File`, flags[`${name}File`]],
    [
      `${name}Env`,
      flags[name] ? cluster.variableFor(stems[name], "", "the secret that you gave") : flags[`${name}Env`],
    ],
  ]);
  const { user, port, pk, knownHosts, bastion } = flags;
  return { user, port, pk, ...Object.fromEntries(secrets), knownHosts, bastion: bastion?.map((host) => ({ host })) };
}

async function fromCluster(output: Output, flags: ImportFlags, master: string): Promise<void> {
  const { importLiveCluster } = await import("../import/live-cluster.js");
  const name = flags.cluster ?? "my-cluster";
  // Every Clusterfile needs an image, though this call reads none.
  const clusterfile = await clusterfileFromFlags("none", { ...flags, masters: [master] });
  await withSession(output, flags, async ({ api }) => {
    const seen = await api.clusters.inspectCluster({ clusterfile });
    print(output, importLiveCluster(seen, { name, master, login: (cluster) => loginOf(flags, cluster) }));
  });
}

async function fromFiles(first: string, others: string[], kubernetes: string | undefined): Promise<Imported> {
  const { importFiles } = await import("../import/import-files.js");
  const read = async (name: string): Promise<Input> => ({ name, content: await readClusterfileBytes(name) });
  return importFiles([await read(first), ...(await Promise.all(others.map(read)))], kubernetes);
}

export function addImportCommand(program: CliCommand, output: Output): void {
  const command = program.command("import");
  command
    .description(
      "print a Clusterfile from the files of sealos, KubeKey, k0sctl or Kubespray, or from a running cluster",
    )
    .argument("[files...]", "that tool's list of hosts, or - for standard input, and then any files of settings")
    .option("--kubernetes <version>", "name an image of this version of Kubernetes, instead of the file's", notEmpty)
    .addOption(
      new Option("--from-cluster <master>", "read the kubeadm cluster of this master, and change nothing")
        .argParser(notEmpty)
        .conflicts("kubernetes"),
    )
    .with(credentialOptions)
    .example("inventory/mycluster/inventory.ini > Clusterfile")
    .run(async (flags: ImportFlags, [first, ...others]: string[]) => {
      const { fromCluster: master, kubernetes } = flags;
      const isLogin = (name: string): boolean => /^(user|port|pk|passwd|sudoPasswd|bastion|knownHosts)/.test(name);
      if ((first === undefined) === (master === undefined)) command.error("give either a file or --from-cluster");
      if (!master && Object.keys(flags).some(isLogin)) command.error("a login is only for --from-cluster");
      if (master) await fromCluster(output, flags, master);
      else print(output, await fromFiles(first ?? "", others, kubernetes));
    });
}
