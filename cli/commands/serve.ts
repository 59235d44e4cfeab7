import { Argument, type Command } from "commander";
import type { Settings } from "../../lib/config/settings.js";
import type { Output } from "../output/output.js";
import { SERVICE_NAMES, type ServiceName } from "../session/service-names.js";

// The NATS token has no flag, since every user of a machine can read command lines.
export function addServeCommand(program: Command, output: Output): void {
  const command = program
    .command("serve")
    .description("run one service, or all four, until SIGTERM")
    .addArgument(new Argument("<service>", "what to run").choices(["all", ...SERVICE_NAMES]))
    .option("--listen <host:port>", "the gRPC API's loopback address (default 127.0.0.1:7420)")
    .option("--nats-url <urls>", "NATS servers, joined by commas; without it, `serve all` runs its own")
    .option("--nats-replicas <count>", "copies of each JetStream stream")
    .option("--nats-server <path>", "the nats-server program")
    .option("--image-listen <host:port>", "where the registry service serves images to other services")
    .option("--pools <names>", "the agent pools to work for, joined by commas")
    .option("--slots <count>", "steps that each service runs at once")
    .option("--deadlines <list>", "how long steps may take, as drain=30m,rootfs=4h")
    .option("--retry-seconds <seconds>", "how long a step is tried again after passing faults")
    .option("--audit-retention-days <days>", "how long audit events are kept; 0 for good")
    .option("--log-level <level>", "debug, info, warn, error or silent")
    .option("--home <folder>", "where keys, images and the embedded NATS store are kept");
  command.action(async (service: ServiceName | "all") => {
    const { loadSettings } = await import("../../lib/config/settings.js");
    const { runServer } = await import("../session/run-server.js");
    const { config, cluster: _cluster, json: _json, ...flags } = command.optsWithGlobals<Record<string, string>>();
    await runServer(output, service, loadSettings(flags as Partial<Record<keyof Settings, string>>, config));
  });
}
