import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { withLocalInputs } from "../../../cli/arguments/local-files.js";
import { parseEnv, parseHosts } from "../../../cli/arguments/options.js";

test("--env splits at a comma only before another KEY=", () => {
  expect(parseEnv(["CertSANs=a,b,Site=x=y", "Empty=", "Text=1\n2"])).toEqual({
    CertSANs: "a,b",
    Site: "x=y",
    Empty: "",
    Text: "1\n2",
  });
});

test("host flags mix lists and ranges, and refuse a host under both", async () => {
  expect(await parseHosts({ nodes: ["192.0.2.1,192.0.2.4-192.0.2.5", "192.0.2.9"] })).toEqual({
    masters: [],
    nodes: ["192.0.2.1", "192.0.2.4", "192.0.2.5", "192.0.2.9"],
  });
  await expect(parseHosts({ masters: ["192.0.2.1"], nodes: ["192.0.2.1"] })).rejects.toThrow("listed twice");
});

test("a host's own key is sent, and an unreadable one is left out", async () => {
  const folder = mkdtempSync(join(tmpdir(), "slipway-keys-"));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  const key = join(folder, "key");
  writeFileSync(key, "the key");
  const hosts = [key, folder].map((pk, index) => ({ ips: [`192.0.2.${index + 1}`], roles: ["master"], ssh: { pk } }));
  const spec = { image: "a:1", ssh: { pk: join(folder, "missing") }, hosts };
  const text = JSON.stringify({ apiVersion: "sealer.io/v2", kind: "Cluster", metadata: { name: "a" }, spec });
  expect((await withLocalInputs("Clusterfile", Buffer.from(text))).local.files).toEqual({ [key]: "the key" });
});
