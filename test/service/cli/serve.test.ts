import { once } from "node:events";
import { connect, createServer } from "node:net";
import { pipeline } from "node:stream";
import { expect, onTestFinished, test } from "vitest";
import { SERVICE_NAMES } from "../../../cli/server/service-names.js";
import { startNatsServer } from "../../../cli/server/start-nats-server.js";
import { locateNatsServer } from "../../../lib/download/locate-nats-server.js";
import { run, SLIPWAY, startProcess, temporaryFolder } from "./slipway-process.js";

test("the four services run as four processes on one NATS, and each ends cleanly on SIGTERM", async () => {
  const program = await locateNatsServer(process.env.SLIPWAY_NATS_SERVER ?? "", () => undefined);
  const nats = await startNatsServer(program, temporaryFolder());
  onTestFinished(nats.stop);
  const home = temporaryFolder();
  const flags = ["--nats-url", nats.url, "--listen", "127.0.0.1:0"];
  const services = SERVICE_NAMES.map((name) =>
    startProcess(home, [...SLIPWAY, "serve", name, ...flags], { SLIPWAY_NATS_TOKEN: nats.token }),
  );
  await Promise.all(services.map((service) => service.prints('"msg":"ready"')));

  const port = /"port":(\d+).*"msg":"ready"/.exec(services.map(({ printed }) => printed.stderr).join(""))?.[1];
  const token = (await run(home, "access", "add", "tester", "--role", "view")).stdout.trim();
  const listing = startProcess(home, [...SLIPWAY, "images", "--json", "--server", `127.0.0.1:${port}`], {
    SLIPWAY_TOKEN: token,
  });
  expect(await listing.ended).toMatchObject({ stdout: "[]\n" });

  for (const { child } of services) child.kill("SIGTERM");
  expect(await Promise.all(services.map(({ ended }) => ended))).toMatchObject(Array(4).fill({ code: 0 }));
});

test("a server that starts before NATS waits for it", async () => {
  const program = await locateNatsServer(process.env.SLIPWAY_NATS_SERVER ?? "", () => undefined);
  const nats = await startNatsServer(program, temporaryFolder());
  onTestFinished(nats.stop);
  const target = new URL(nats.url.replace(/^(?!nats:)/, "nats://"));
  const front = createServer((client) =>
    pipeline(client, connect(Number(target.port), target.hostname), client, () => undefined),
  );
  await once(front.listen(0, "127.0.0.1"), "listening");
  const { port } = front.address();
  await once(front.close(), "close");
  const argv = [...SLIPWAY, "serve", "kube", "--nats-url", `nats://127.0.0.1:${port}`];
  const service = startProcess(temporaryFolder(), argv, { SLIPWAY_NATS_TOKEN: nats.token });
  await service.prints("waiting for NATS");
  front.listen(port, "127.0.0.1");
  onTestFinished(() => void front.close());
  await service.prints('"msg":"ready"');
  service.child.kill("SIGTERM");
  expect(await service.ended).toMatchObject({ code: 0 });
});
