import { spawnSync } from "node:child_process";
import { X509Certificate } from "node:crypto";
import { readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { locateNatsServer } from "../../../lib/download/locate-nats-server.js";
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

function credentialsIn(home) {
  const at = (...parts) => join(home, "credentials", ...parts);
  const read = (path) => readFileSync(at(path), "utf8");
  return {
    at,
    read,
    make: (...flags) => run(home, "credentials", "--to", at(), ...flags),
    json: (path) => JSON.parse(read(path)),
    edit: (path, change) => writeFileSync(at(path), change(read(path))),
  };
}
const CONTROL = "control/slipway.settings.json";

test("a renewal keeps the listen address and the owner's edits to nats.conf, and still adds and removes pools", async () => {
  const { at, read, make, json, edit } = credentialsIn(temporaryFolder());
  await make("--control", "slipway.example.com", "--nats", "192.0.2.1", "--pools", "old,kept");
  edit(CONTROL, (text) => text.replace("0.0.0.0:7420", "192.0.2.1:7420"));
  const own = [
    "  # Raised for the auditors, whose {events} are large.\n  max_payload = 2MB\n",
    '{ user: dashboard, password: "its own" } // not Slipway\'s\n',
    "\nhttp: 127.0.0.1:8222\n",
  ];
  edit("nats/nats.conf", (text) =>
    text
      .replace("{\n", `{\n${own[0]}`)
      .replace('"users": [', `"users": [${own[1]}`)
      .replace("4222", "4333")
      .concat(own[2]),
  );
  rmSync(at("agent-old"), { recursive: true });

  expect(await make("--pools", "new", "--control", "other.example.com")).toMatchObject({ code: 0 });
  expect(json(CONTROL)).toMatchObject({
    listen: "192.0.2.1:7420",
    imageUrl: "https://other.example.com:7421",
    pools: ["kept", "new"],
  });
  for (const text of [...own, '"port": 4333', '"agent-kept"', '"agent-new"', "slipway.result.new.*"])
    expect(read("nats/nats.conf")).toContain(text);
  expect(read("nats/nats.conf")).not.toMatch(/[-_.]old\b/);
  const check = spawnSync(await locateNatsServer("", () => undefined), ["-t", "-c", "nats.conf"], { cwd: at("nats") });
  expect(String(check.stderr)).toContain("is valid");
});

test("credentials for localhost listen on loopback alone, also when an earlier release made them", async () => {
  const { make, json, edit } = credentialsIn(temporaryFolder());
  const addresses = () => [json(CONTROL).listen, json(CONTROL).imageListen, json("nats/nats.conf").host];
  await make("--control", "localhost", "--nats", "localhost");
  expect(addresses()).toEqual(["127.0.0.1:7420", "127.0.0.1:7421", "127.0.0.1"]);

  const without = (key) => (text) => JSON.stringify({ ...JSON.parse(text), [key]: undefined });
  edit("authority/deployment.json", without("loopback"));
  edit("nats/nats.conf", without("host"));
  edit(CONTROL, (text) => text.replaceAll("127.0.0.1:", "0.0.0.0:"));
  await make();
  expect(addresses()).toEqual(["127.0.0.1:7420", "127.0.0.1:7421", "127.0.0.1"]);

  await make("--control", "localhost,slipway.example.com", "--nats", "192.0.2.1");
  expect(addresses()).toEqual(["0.0.0.0:7420", "0.0.0.0:7421", undefined]);
});

test.each(["nats/nats.conf", "auditor/slipway.settings.json"])(
  "a renewal changes nothing while %s is cut short",
  async (file) => {
    const { at, read, make, edit } = credentialsIn(temporaryFolder());
    await make("--control", "localhost", "--nats", "localhost");
    edit(file, (text) => text.slice(0, 60));
    const before = [read(file), read("nats/tls.crt")];
    expect(await make()).toMatchObject({ code: 2, stderr: expect.stringContaining(at(file)) });
    expect([read(file), read("nats/tls.crt")]).toEqual(before);
  },
);
