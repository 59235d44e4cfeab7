import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { debianTree } from "../../../deploy/lab/image/sources.js";
import { connectBus } from "../../../lib/bus/bus.js";
import { loadSettings } from "../../../lib/config/settings.js";
import { freePorts, NATS_ENVIRONMENT } from "../../support/nats-cluster.js";
import { temporaryFolder } from "../cli/slipway-process.js";

const template = readFileSync(new URL("../../../deploy/helm/slipway/templates/nats.yaml", import.meta.url), "utf8");
const probe = /- \|\n(.*?)\n *livenessProbe/s.exec(template)[1];
const passes = (monitor) => spawnSync("bash", ["-ec", probe.replace("8222", monitor)]).status === 0;
const until = (check) => vi.waitFor(check, { timeout: 60_000, interval: 100 });

async function startServer(port, monitor, ...more) {
  const flags = ["-a", "127.0.0.1", "-p", port, "-m", monitor, "-js", "-sd", temporaryFolder(), "-n", port, ...more];
  // The probe is for 2.10. Version 2.15 elects no leader in a new cluster that lacks a server.
  const program = join(await debianTree("trixie", ["nats-server"], () => undefined), "usr/sbin/nats-server");
  const server = spawn(program, flags.map(String), { env: NATS_ENVIRONMENT, stdio: "ignore" });
  const ended = once(server, "close");
  onTestFinished(async () => void (server.kill("SIGKILL") && (await ended)));
}

test("the chart's startup probe fails in a new cluster of NATS that has a leader but lacks a server", async () => {
  const ports = await freePorts(7);
  const routes = ports.slice(4).map((port) => `nats://127.0.0.1:${port}`);
  for (const copy of [0, 1])
    await startServer(
      ports[copy],
      ports[2 + copy],
      "--cluster_name=c",
      `--cluster=${routes[copy]}`,
      `--routes=${routes}`,
    );
  await until(async () => {
    const state = await (await fetch(`http://127.0.0.1:${ports[2]}/jsz`)).json();
    expect(state.meta_cluster).toMatchObject({ leader: expect.any(String), cluster_size: 2 });
  });
  expect(passes(ports[2])).toBe(false);
});

test("it passes on a server that has streams, even with no leader", async () => {
  const [port, monitor] = await freePorts(2);
  await startServer(port, monitor, "--auth=secret");
  await until(() => fetch(`http://127.0.0.1:${monitor}/jsz`));
  expect(passes(monitor)).toBe(false);
  const bus = await until(() =>
    connectBus(loadSettings({ natsUrl: `nats://127.0.0.1:${port}`, natsToken: "secret" }), "test"),
  );
  await bus.connection.close();
  expect(passes(monitor)).toBe(true);
});

test("the chart and the systemd unit both run nats-server on one thread", () => {
  expect(NATS_ENVIRONMENT).toEqual({ GOMAXPROCS: "1" });
  expect(template).toContain('{name: GOMAXPROCS, value: "1"}');
});
