import { Argument, type Command } from "commander";
import type { Settings } from "../../lib/config/settings.js";
import type { Output } from "../output/output.js";
import { SERVICE_NAMES, type ServiceName } from "../server/service-names.js";

// NATS' credentials have no flags, since every user of a machine can read command lines.
export function addServeCommand(program: Command, output: Output): void {
  const command = program
    .command("serve")
    .description("run some of the services, or all four, until SIGTERM")
    .addArgument(new Argument("<services...>", "what to run").choices(["all", ...SERVICE_NAMES]))
    .option("--listen <host:port>", "the gRPC API's address (default 127.0.0.1:7420); off loopback it needs TLS")
    .option("--nats-url <urls>", "NATS servers, joined by commas; without it, `serve all` runs its own")
    .option("--nats-replicas <count>", "copies of each JetStream stream")
    .option("--nats-server <path>", "the nats-server program")
    .option("--image-listen <host:port>", "where the registry service serves images to other services")
    .option("--image-url <url>", "where other services reach that, as https://HOST:PORT")
    .option("--status-listen <host:port>", "where /healthz, /readyz and /metrics are served")
    .option("--tls-cert <file>", "the certificate of the API and of the image server")
    .option("--tls-key <file>", "its key")
    .option("--tls-ca <file>", "the authority of NATS, image servers and client certificates")
    .option("--access-file <file>", "who may call the API")
    .option("--api-rate <count>", "calls a second that each caller may make")
    .option("--keys-folder <folder>", "where the pools' keys are")
    .option("--pools <names>", "the agent pools to work for, joined by commas")
    .option("--slots <count>", "steps that each service runs at once")
    .option("--deadlines <list>", "how long steps may take, as drain=30m,rootfs=4h")
    .option("--retry-seconds <seconds>", "how long a step is tried again after passing faults")
    .option("--audit-retention-days <days>", "how long audit events are kept; 0 for good")
    .option("--operation-retention-days <days>", "how long ended operations are kept; 0 for no limit")
    .option("--operations-kept <count>", "how many operations of each cluster are kept at most; 0 for no limit")
    .option("--log-level <level>", "debug, info, warn, error or silent")
    .option("--home <folder>", "where keys, images and the embedded NATS store are kept");
  command.action(async (asked: (ServiceName | "all")[]) => {
    const { loadSettings } = await import("../../lib/config/settings.js");
    const { runServer } = await import("../server/run-server.js");
    const { config, cluster: _cluster, json: _json, ...flags } = command.optsWithGlobals<Record<string, string>>();
    const names = SERVICE_NAMES.filter((name) => asked.includes(name) || asked.includes("all"));
    await runServer(output, names, loadSettings(flags as Partial<Record<keyof Settings, string>>, config));
  });
}
