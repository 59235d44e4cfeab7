import { isIP } from "node:net";
import { join } from "node:path";
import { type Command, InvalidArgumentError } from "commander";
import { isHostName, isPoolName } from "../../lib/names.js";
import { lifetime, listOf, notEmpty } from "../arguments/options.js";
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

export function addCredentialsCommand(program: Command, output: Output): void {
  const hosts = listOf((name) => isIP(name) > 0 || isHostName(name), "host names or addresses");
  const command = program
    .command("credentials")
    .description("make the certificates, passwords, keys and settings of a deployment; run it again to renew them")
    .requiredOption("--to <folder>", "it gets a folder for each role", notEmpty)
    .option("--control <names>", "the names or addresses by which the API and the image server are reached", hosts)
    .option("--nats <names>", "the name or address of each nats-server", hosts)
    .option(
      "--helm <namespace>",
      "use the names of the Helm chart in this namespace; --control adds more",
      namespaceName,
    )
    .option("--pools <names>", "the agent pools; by default, `default`", listOf(isPoolName, "pool names"))
    .option("--lifetime <time>", "of the certificates; by default 2y", lifetime);
  command.action(async () => {
    const flags = command.opts<CredentialsFlags>();
    if (flags.helm && flags.nats) command.error("--helm names the nats-servers, so give no --nats");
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
      `${flags.to} has ${folders.join(", ")}. Give each machine its own, and keep authority off them all.`,
    ]);
  });
}
