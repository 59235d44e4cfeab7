import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect } from "vitest";
import { NATS_GUARD } from "../../cli/server/start-nats-server.js";
import { locateNatsServer } from "../../lib/download/locate-nats-server.js";
import { awaitCluster, NATS_ENVIRONMENT } from "./nats-cluster.js";
import { SLIPWAY } from "./real-lab.js";

const NATS_TOKEN = "lab-nats-token";
const range = (count) => Array.from({ length: count }, (_, index) => index);

/** NATS and the services as processes of their own, inside the lab. Each is named by its kind and a number from 0. */
export class LabServices {
  processes = new Map();
  /** Every process so far, including those that have ended. */
  started = [];

  /** `folder` gets the services' home and the stores of NATS. */
  constructor(lab, copies = {}, folder = lab.home) {
    Object.assign(this, { lab, folder });
    this.copies = { "nats-server": 1, "host-agent": 1, registry: 1, kube: 1, orchestrator: 1, ...copies };
    const addresses = (kind, port) => range(this.copies[kind]).map((copy) => `127.0.0.1:${port + copy}`);
    this.nats = addresses("nats-server", 4222).map((address) => `nats://${address}`);
    this.routes = addresses("nats-server", 6222).map((address) => `nats://${address}`);
    this.servers = addresses("orchestrator", 7420);
    this.flags = ["--server", this.servers.join()];
  }

  async up() {
    const { lab } = this;
    const home = `SLIPWAY_HOME=${join(this.folder, "services")}`;
    const token = await lab.succeeds(
      lab.inside("env", home, ...SLIPWAY, "access", "add", "tester", "--role", "administer"),
    );
    Object.assign(lab.env, { SLIPWAY_TOKEN: token.trim(), SLIPWAY_NATS_TOKEN: NATS_TOKEN });
    this.natsProgram = await locateNatsServer("", () => undefined);
    const jsz = async (copy) =>
      JSON.parse(await lab.succeeds(lab.inside("curl", `http://127.0.0.1:${8222 + copy}/jsz`)));
    for (const [kind, count] of Object.entries(this.copies)) {
      await Promise.all(range(count).map((copy) => this.start(kind, copy)));
      if (kind === "nats-server" && count > 1) await awaitCluster(jsz);
    }
    await this.lab.json(...this.flags, "lab", "image");
    return this;
  }

  launch(kind, copy) {
    const daemon =
      kind === "nats-server"
        ? this.lab.daemon(this.natsCommand(copy), NATS_ENVIRONMENT)
        : this.lab.daemon(this.serviceCommand(kind, copy));
    this.processes.set(`${kind} ${copy}`, daemon);
    this.started.push(daemon);
    // The guard stops a nats-server that cannot store a message, and leaves the restart to systemd.
    void daemon.ended.then(() => daemon.stdout.includes("nats-server was stopped") && this.launch(kind, copy));
    return daemon;
  }

  async start(kind, copy = 0) {
    const daemon = this.launch(kind, copy);
    await daemon.prints(kind === "nats-server" ? "Server is ready" : '"ready"');
  }

  get = (kind, copy = 0) => this.processes.get(`${kind} ${copy}`);

  copiesOf = (kind) => range(this.copies[kind]);

  /** Starts the services that have stopped by themselves, as systemd would. */
  async startEnded() {
    for (const [name, { child }] of this.processes) {
      const [kind, copy] = name.split(" ");
      if (kind !== "nats-server" && (child.exitCode !== null || child.signalCode !== null))
        await this.start(kind, Number(copy));
    }
  }

  /** Signals the service itself, since `lab run`, its parent, cannot pass SIGSTOP on. */
  signal(kind, copy, signal) {
    const { pid } = this.get(kind, copy).child;
    const service = Number(readFileSync(`/proc/${pid}/task/${pid}/children`, "utf8"));
    expect(service).toBeGreaterThan(1);
    process.kill(service, signal);
  }

  async kill(kind, copy = 0, signal = "SIGKILL") {
    const { child, ended } = this.get(kind, copy);
    child.kill(signal);
    return (await ended)[0];
  }

  natsCommand(copy) {
    const store = join(this.folder, `nats-${copy}`);
    const alone = ["-a", "127.0.0.1", "-p", String(4222 + copy), "-js", "-sd", store];
    const cluster = ["-n", `nats-${copy}`, "--cluster_name", "lab", "--cluster", this.routes[copy]];
    return [
      ...[NATS_GUARD, store, "16", this.natsProgram],
      "--auth",
      NATS_TOKEN,
      ...alone,
      ...(this.nats.length > 1 ? [...cluster, "--routes", this.routes.join(), "-m", String(8222 + copy)] : []),
    ];
  }

  serviceCommand(kind, copy) {
    const nats = ["--nats-url", this.nats.join(), "--nats-replicas", String(this.nats.length)];
    const listen = kind === "orchestrator" ? ["--listen", this.servers[copy]] : [];
    return [...SLIPWAY, "serve", kind, ...nats, ...listen, "--home", join(this.folder, "services")];
  }
}
