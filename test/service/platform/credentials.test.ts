import { X509Certificate } from "node:crypto";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { run, temporaryFolder } from "../cli/slipway-process.js";

test("a folder of credentials remembers its names, for a renewal and for a new caller's settings", async () => {
  const home = temporaryFolder();
  const at = (...parts) => join(home, "credentials", ...parts);
  expect(await run(home, "credentials", "--to", at())).toMatchObject({ code: 2 });
  await run(home, "credentials", "--to", at(), "--control", "slipway.example.com", "--nats", "192.0.2.1");
  const certificate = () => new X509Certificate(readFileSync(at("control/tls.crt")));
  const first = certificate();
  expect(await run(home, "credentials", "--to", at())).toMatchObject({ code: 0 });
  expect(certificate().subjectAltName).toBe("DNS:slipway.example.com");
  expect(certificate().serialNumber).not.toBe(first.serialNumber);

  const add = ["access", "add", "on-call", "--role", "view", "--authority", at("authority"), "--to", at("on-call")];
  const config = ["--config", at("control/slipway.settings.json")];
  expect((await run(home, ...add)).stderr).toContain(config.join(" "));
  expect((await run(home, ...add, ...config)).stderr).not.toMatch(/does not read|replaced/);
  expect((await run(home, ...add, ...config)).stderr).toContain("The earlier on-call is replaced");
  expect(JSON.parse(readFileSync(at("on-call/slipway.settings.json"), "utf8")).server).toBe("slipway.example.com:7420");
});
