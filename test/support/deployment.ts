import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { writeCredentials } from "../../cli/credentials/write-credentials.js";
import { startServices } from "../../cli/server/start-services.js";
import { putGrant } from "../../lib/config/access-file.js";
import { loadSettings } from "../../lib/config/settings.js";
import { sha256 } from "../../lib/digest.js";
import { locateNatsServer } from "../../lib/download/locate-nats-server.js";
import { connectApi } from "../../lib/grpc/connect-api.js";
import { createLogger } from "../../lib/logger.js";
import { eventually } from "../service/cli/slipway-process.js";

/** What `slipway credentials` makes, at work on loopback: nats-server, the control services, and an agent for each pool. */
export class Deployment {
  stops = [];

  constructor(readonly folder) {}

  at = (...parts) => join(this.folder, ...parts);
  read = (...parts) => readFileSync(this.at(...parts), "utf8");
  settingsOf = (role, more = {}) =>
    loadSettings(
      { natsUrl: this.natsUrl, home: this.at(`${role}-home`), checkEvery: "0", ...more },
      this.at(role, "slipway.settings.json"),
    );

  async up(pools, more = {}) {
    await writeCredentials(this.folder, { control: ["127.0.0.1"], nats: ["127.0.0.1"], pools, lifetimeSeconds: 3_600 });
    const flags = ["--config", "nats.conf", "--addr", "127.0.0.1", "--port", "-1", "--store_dir", this.at("store")];
    const nats = spawn(await locateNatsServer("", () => undefined), flags, { cwd: this.at("nats") });
    const ended = once(nats, "close");
    this.stops.push(() => nats.kill("SIGKILL") && ended);
    this.natsLog = "";
    nats.stderr.on("data", (text) => (this.natsLog += text));
    await eventually(() => this.natsLog.includes("Server is ready") || Promise.reject(new Error(this.natsLog)));
    this.natsUrl = `tls://${/client connections on (\S+)/.exec(this.natsLog)[1]}`;
    const start = async (names, settings) => {
      const services = await startServices(names, settings, createLogger("silent"), {
        addresses: ["127.0.0.1:0"],
        mode: "server",
      });
      this.stops.push(services.close);
      return services;
    };
    // Before any stream is there.
    for (const pool of pools) await start(["host-agent"], this.settingsOf(`agent-${pool}`));
    this.control = this.settingsOf("control", { imageListen: "127.0.0.1:0", imageUrl: "", ...more });
    this.address = `127.0.0.1:${(await start(["registry", "kube", "orchestrator"], this.control)).ports[0]}`;
    this.admin = this.connect({ cert: this.read("admin", "tls.crt"), key: this.read("admin", "tls.key") });
    return this;
  }

  connect(credentials) {
    const api = connectApi(this.address, { ca: this.read("admin", "ca.crt"), ...credentials });
    this.stops.push(api.close);
    return api;
  }

  /** Its token is its name. */
  caller(name, role, more = {}) {
    putGrant(this.control.accessFile, { name, role, tokenSha256: sha256(name), ...more });
    return this.connect({ token: name });
  }

  async down() {
    for (const stop of this.stops.reverse()) await stop();
  }
}

export async function auditOf(api, request = {}) {
  const events = [];
  for await (const { event } of api.operations.readAudit(request)) events.push(JSON.parse(event));
  return events.map(({ type, data }) => ({ type: type.replace("io.slipway.", ""), ...data }));
}
