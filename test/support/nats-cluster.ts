import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:net";
import { vi } from "vitest";
import { packagePath } from "../../lib/package-path.js";

const UNIT = readFileSync(packagePath("deploy/systemd/slipway-nats.service"), "utf8");
/** The tests' clusters run with the variables that the systemd unit gives nats-server. */
export const NATS_ENVIRONMENT = Object.fromEntries(
  [...UNIT.matchAll(/^Environment=(\w+)=(.*)$/gm)].map(([, name, value]) => [name, value]),
);

export async function freePorts(count) {
  const servers = Array.from({ length: count }, () => createServer().listen(0, "127.0.0.1"));
  await Promise.all(servers.map((server) => once(server, "listening")));
  const ports = servers.map((server) => server.address().port);
  await Promise.all(servers.map((server) => once(server.close(), "close")));
  return ports;
}

/** Waits until the three servers have a leader that hears both others. `jsz` reads that path of a monitoring port. */
export async function awaitCluster(jsz) {
  const leaderHasAll = async () => {
    const groups = await Promise.all([0, 1, 2].map(async (copy) => (await jsz(copy)).meta_cluster));
    const isWhole = groups.some((group) => group.replicas?.filter(({ current }) => current).length === 2);
    if (!isWhole) throw new Error(`the cluster has not formed: ${JSON.stringify(groups)}`);
  };
  await vi.waitFor(leaderHasAll, { timeout: 60_000, interval: 200 });
}
