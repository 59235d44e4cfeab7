import { Argument } from "commander";
import type { Settings } from "../../lib/config/settings.js";
import type { CliCommand } from "../arguments/command.js";
import type { Output } from "../output/output.js";
import { SERVICE_NAMES, type ServiceName } from "../server/service-names.js";

// NATS credentials have no flags, since every user of a machine can read command lines.
export function addServeCommand(program: CliCommand, output: Output): void {
  program
    .command("serve")
    .description("run Slipway's services as a long-lived server with a gRPC API, until SIGTERM")
    .addArgument(new Argument("<services...>", "the services to run").choices(["all", ...SERVICE_NAMES]))
    .option(
      "--listen <host:port>",
      "the gRPC API's address, which needs TLS unless it is loopback (default: 127.0.0.1:7420)",
    )
    .option("--nats-url <urls>", "the NATS servers, separated by commas; without it, `serve all` starts its own")
    .option("--nats-replicas <count>", "the number of replicas of each JetStream stream")
    .option("--nats-server <path>", "the nats-server program to start")
    .option("--image-listen <host:port>", "the address at which the registry service serves images to other services")
    .option("--image-url <url>", "the URL by which other services reach that address, as https://HOST:PORT")
    .option("--status-listen <host:port>", "the address at which /healthz, /readyz and /metrics are served")
    .option("--console-listen <host:port>", "the web console's address, which needs TLS unless it is loopback")
    .option("--console-url <url>", "the URL under which a proxy offers the console, as https://HOST[:PORT]")
    .option("--tls-cert <file>", "the TLS certificate of the API, the console and the image server")
    .option("--tls-key <file>", "the certificate's private key")
    .option("--tls-ca <file>", "the CA certificate that verifies NATS, image servers and client certificates")
    .option("--access-file <file>", "the file that lists who may call the API; see `slipway access`")
    .option("--api-rate <count>", "how many calls each caller may make in a second")
    .option("--keys-folder <folder>", "the folder of the keys that encrypt stored secrets")
    .option("--trusted-keys <file>", "the public keys, one of which must have signed an image that is to be used")
    .option("--pools <names>", "the agent pools to work for, separated by commas")
    .option("--slots <count>", "how many steps each service runs at once")
    .option("--deadlines <list>", "how long each step of a phase may take, such as drain=30m,rootfs=4h")
    .option("--retry-seconds <seconds>", "how long a step is retried after transient errors")
    .option("--check-every <time>", "how often each cluster is checked, as by `status`; 0 for never (default: 5m)")
    .option("--audit-retention-days <days>", "how long audit events are kept; 0 keeps them forever")
    .option("--operation-retention-days <days>", "how long finished operations are kept; 0 sets no time limit")
    .option("--operations-kept <count>", "how many operations are kept for each cluster; 0 sets no limit")
    .option("--log-level <level>", "debug, info, warn, error or silent")
    .option("--home <folder>", "the folder for keys, images and the embedded NATS server's data")
    .example("all --status-listen 127.0.0.1:7422")
    .run(async (given: Record<string, string>, asked: (ServiceName | "all")[]) => {
      const { loadSettings } = await import("../../lib/config/settings.js");
      const { runServer } = await import("../server/run-server.js");
      const { config, cluster: _cluster, json: _json, ...flags } = given;
      const names = SERVICE_NAMES.filter((name) => asked.includes(name) || asked.includes("all"));
      await runServer(output, names, loadSettings(flags as Partial<Record<keyof Settings, string>>, config));
    });
}
