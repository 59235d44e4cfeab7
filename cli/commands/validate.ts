import { basesBeside } from "../../lib/client/local-inputs.js";
import { isSpare } from "../../lib/cluster/node-settings.js";
import { maxExpandedWeight } from "../../lib/clusterfile/limits.js";
import { refusingMistakes } from "../../lib/clusterfile/report.js";
import { SNAPSHOTS_UNENCRYPTED } from "../../lib/clusterfile/snapshots.js";
import type { ClusterSpec, Problem } from "../../lib/contracts/types.js";
import { badInput, required } from "../../lib/errors.js";
import { hostPort } from "../../lib/network.js";
import { secretsOf, withoutSecrets } from "../../lib/secrets/scrub.js";
import type { CliCommand } from "../arguments/command.js";
import { readClusterfileBytes } from "../arguments/local-files.js";
import { fileOption, requireFile } from "../arguments/options.js";
import { clusterfilesIn, duplicatesAmong, isFolder, withoutRepeats } from "../fleet/members.js";
import type { Output } from "../output/output.js";
import { problemJson } from "../output/problems.js";
import { counted } from "../output/text.js";

export function addValidateCommand(program: CliCommand, output: Output): void {
  const command = program.command("validate");
  command
    .description("check a Clusterfile for errors, without connecting to anything")
    .with(fileOption("the Clusterfile, a folder of them, or - for standard input"))
    .option("--strict", "treat every warning as an error")
    .example("-f Clusterfile")
    .run(({ strict = false }: { strict?: boolean }) => validate(output, requireFile(command), strict));
}

interface Checked {
  file: string;
  spec: ClusterSpec | undefined;
  problems: Problem[];
  warnings: Problem[];
}

async function check(file: string, isStrict: boolean): Promise<Checked> {
  const { parseClusterfile } = await import("../../lib/clusterfile/parse-clusterfile.js");
  const parsed = parseClusterfile(file, await readClusterfileBytes(file), undefined, undefined, basesBeside(file));
  const { spec, problems, warnings } = refusingMistakes(parsed);
  // This warning counts as an error here. Only an existing snapshot timer excuses it, and `validate` sees no cluster.
  const undecided = warnings.findIndex(({ code }) => code === SNAPSHOTS_UNENCRYPTED);
  if (undecided >= 0) problems.push(...warnings.splice(undecided, 1));
  if (isStrict) problems.push(...warnings.splice(0));
  return { file, spec, problems, warnings };
}

async function validate(output: Output, path: string, isStrict: boolean): Promise<void> {
  const isMany = isFolder(path);
  const checked: Checked[] = [];
  for (const file of isMany ? await clusterfilesIn(path) : [path]) checked.push(await check(file, isStrict));
  const all = (list: "problems" | "warnings"): Problem[] => {
    const found = checked.flatMap((each) => each[list]);
    return isMany ? withoutRepeats(found) : found;
  };
  output.problems(all("warnings"), "warning");
  const named = checked.flatMap(({ file, spec }) => (spec?.name ? { name: spec.name, file } : []));
  const problems = [...all("problems"), ...duplicatesAmong(named)];
  if (problems.length > 0) throw badInput(...problems);

  const results = await Promise.all(checked.map((each) => describe(output, each)));
  const clusters = results.map(({ file, json }) => ({ file, ...json }));
  output.result(
    isMany ? { clusters } : results[0]?.json,
    results.map(({ line }) => line),
  );
}

/** Describes a file that has no problems. */
async function describe(output: Output, checked: Checked): Promise<{ file: string; json: object; line: string }> {
  const { formatTaint } = await import("../../lib/clusterfile/taints.js");
  const [{ file, warnings }, spec] = [checked, required(checked.spec, "the Cluster")];
  if (output.json && spec.hosts.length * JSON.stringify(spec.env).length > maxExpandedWeight) {
    const message = "spec.env is too large to be listed once for each host";
    throw badInput({
      code: "YAML_TOO_LARGE",
      file,
      message,
      next: "leave out --json, or move large values to a Config",
    });
  }
  const secrets = secretsOf(spec);
  const sharedEnv = withoutSecrets(spec.env, secrets);
  const hosts = spec.hosts.map(({ address, hostname, roles, labels, taints, env, ssh }) => ({
    address,
    ...(hostname && { hostname }),
    roles,
    labels,
    taints: taints.map(formatTaint),
    env: output.json ? { ...sharedEnv, ...withoutSecrets(env, secrets) } : {},
    ssh: {
      user: ssh?.user,
      port: ssh?.port,
      ...(ssh?.address !== address && { address: ssh?.address }),
      ...(ssh?.bastions.length && {
        bastions: ssh.bastions.map((bastion) => `${bastion.user}@${hostPort(bastion.address, bastion.port)}`),
      }),
    },
  }));
  const masters = hosts.filter(({ roles }) => roles.includes("master")).length;
  const spares = hosts.filter(isSpare).length;
  const size = `${counted(masters, "master")} and ${counted(hosts.length - masters - spares, "worker")}${spares > 0 ? `, and ${counted(spares, "spare")}` : ""}`;
  return {
    file,
    json: { name: spec.name, image: spec.image, hosts, warnings: warnings.map(problemJson) },
    line: `${file} is valid: the cluster ${spec.name}, from ${spec.image}, with ${size}.`,
  };
}
