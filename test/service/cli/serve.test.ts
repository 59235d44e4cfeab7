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
