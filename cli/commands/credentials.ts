import { isIP } from "node:net";
import { join } from "node:path";
import { InvalidArgumentError } from "commander";
import { isHostName, isPoolName } from "../../lib/names.js";
import { type CliCommand, lifetime, listOf, notEmpty } from "../arguments/command.js";
import type { Output } from "../output/output.js";

interface CredentialsFlags {
  to: string;
  control?: string[];
  nats?: string[];
  pools?: string[];
  helm?: string;
  lifetime?: number;
}

const TWO_YEARS: number = 2 * 365 * 86_400;

/** The names that the Helm chart gives its Services and pods. */
const namesInChart = (namespace: string): { control: string[]; nats: string[] } => ({
  control: [`slipway.${namespace}.svc`, `*.slipway-control.${namespace}.svc`],
  nats: [0, 1, 2].map((index) => `slipway-nats-${index}.slipway-nats.${namespace}.svc`),
});

function namespaceName(text: string): string {
  if (/^[a-z0-9][a-z0-9-]{0,62}$/.test(text)) return text;
  throw new InvalidArgumentError("It must be the name of a namespace.");
}

export function addCredentialsCommand(program: CliCommand, output: Output): void {
  const hosts = listOf((name) => isIP(name) > 0 || isHostName(name), "host names or addresses");
  const command = program.command("credentials");
  command
    .description("create the certificates, passwords, keys and settings of a server deployment, or renew them")
    .requiredOption("--to <folder>", "the folder to write; it gets a subfolder for each role", notEmpty)
    .option("--control <names>", "the host names or addresses at which the API and the image server are reached", hosts)
    .option("--nats <names>", "the host name or address of each nats-server", hosts)
    .option("--helm <namespace>", "use the Helm chart's names in this namespace; --control adds more", namespaceName)
    .option(
      "--pools <names>",
      "the pools of host agents (default: one named `default`)",
      listOf(isPoolName, "pool names"),
    )
    .option("--lifetime <time>", "how long the certificates are valid (default: 2y)", lifetime)
    .example("--to credentials --control slipway.example.com --nats 192.0.2.1,192.0.2.2,192.0.2.3")
    .run(async (flags: CredentialsFlags) => {
      if (flags.helm && flags.nats) command.error("--helm names the nats-servers, so leave out --nats");
      const { readDeployment } = await import("../credentials/authority.js");
      const earlier = readDeployment(join(flags.to, "authority"));
      const chart = flags.helm ? namesInChart(flags.helm) : undefined;
      const control = chart ? [...(flags.control ?? []), ...chart.control] : (flags.control ?? earlier?.control);
      const nats = chart?.nats ?? flags.nats ?? earlier?.nats;
      if (!control || !nats) return command.error("give --control and --nats, or else --helm");
      const { writeCredentials } = await import("../credentials/write-credentials.js");
      const lifetimeSeconds = flags.lifetime ?? earlier?.lifetimeSeconds ?? TWO_YEARS;
      const deployment = { control, nats, pools: flags.pools ?? [], lifetimeSeconds };
      const folders = await writeCredentials(flags.to, deployment, output.note);
      output.result({ folder: flags.to, folders }, [
        `${flags.to} has the folders ${folders.join(", ")}. Copy to each machine only its role's folder, and keep authority off all of them.`,
      ]);
    });
}
