import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { expect, test } from "vitest";
import { parseClusterfile } from "../../../../../lib/clusterfile/parse-clusterfile.js";
import { packagePath } from "../../../../../lib/package-path.js";
import { renderClusterfile } from "../../../../../services/orchestrator/cluster/export/render-clusterfile.js";
import { savedClusterfileOf } from "../../../../../services/orchestrator/cluster/export/saved-clusterfile.js";

const parse = (text, env = {}) =>
  parseClusterfile("Clusterfile", Buffer.from(text), { env: (name) => env[name], file() {}, sshConfig() {} });
const fileOf = (spec, ...documents) => {
  const hosts = [{ ips: ["192.0.2.1"], roles: ["master"] }];
  const cluster = { kind: "Cluster", metadata: { name: "c" }, spec: { image: "i", hosts, ...spec } };
  return [cluster, ...documents].map((each) => JSON.stringify(each)).join("\n---\n");
};
const hook = (data) => ({
  kind: "Plugin",
  metadata: { name: "h" },
  spec: { type: "SHELL", action: "post-install", data },
});

function withoutLogins({ secrets, ssh, sshAsWritten, sshConfigPath, hosts, kubeadmDocuments, ...rest }) {
  const documents = Object.entries(kubeadmDocuments).map(([kind, text]) => [kind, JSON.parse(text)]);
  const byAddress = hosts.map(({ ssh, ...host }) => [host.address, { ...host, user: ssh?.user, port: ssh?.port }]);
  return { ...rest, documents: Object.fromEntries(documents), hosts: Object.fromEntries(byAddress) };
}

function expectRoundTrip(content, name) {
  const { spec, problems } = parseClusterfile(name, Buffer.from(content));
  if (problems.length > 0) return false;
  const again = parseClusterfile(name, Buffer.from(renderClusterfile(spec, [])));
  expect.soft(again.problems, name).toEqual([]);
  expect.soft(again.spec && withoutLogins(again.spec), name).toEqual(withoutLogins(spec));
  return true;
}

test("a file with every field means the same when it is written out", () => {
  expect(expectRoundTrip(readFileSync(packagePath("test/fixtures/clusterfiles/full.yaml")), "full")).toBe(true);
});

test.skipIf(!process.env.SLIPWAY_SAMPLES)("so does each sample", () => {
  const folder = join(process.env.SLIPWAY_SAMPLES, "clusterfiles");
  const files = readdirSync(folder, { recursive: true, withFileTypes: true }).filter((each) => each.isFile());
  const read = files.filter(({ parentPath, name }) => expectRoundTrip(readFileSync(join(parentPath, name)), name));
  expect(read.length).toBeGreaterThan(10);
});

test("any text in env, hooks and Configs stays that text", () => {
  const pieces = [
    "yes",
    "0123",
    "1e3",
    "~",
    "a: b",
    " ",
    "\n",
    "#",
    "'",
    '"',
    "é",
    "\\",
    "- ",
    "---",
    "\t",
    ";",
    "((A))",
  ];
  const text = fc.array(fc.constantFrom(...pieces), { maxLength: 5 }).map((parts) => parts.join(""));
  const property = fc.property(text, (value) => {
    const config = { kind: "Config", spec: { path: "etc/a", data: `${value}.` } };
    expect(expectRoundTrip(fileOf({ env: [`A=${value}`] }, hook(`${value}:`), config), JSON.stringify(value))).toBe(
      true,
    );
  });
  fc.assert(property, { seed: 1, numRuns: 300 });
});

test("secrets become placeholders, which give the same spec back", () => {
  const env = { ENV_DB_PASSWORD: `it's: "marked"`, REGISTRY_PASSWORD: "marked-2", HOOK_H: "marked-3" };
  const { spec } = parse(
    fileOf(
      {
        ssh: { passwd: "marked-1" },
        env: [`DB_PASSWORD=${env.ENV_DB_PASSWORD}`],
        registry: { localRegistry: { username: "u", password: "marked-2" } },
      },
      hook("login -p marked-2; enrol --token marked-3"),
    ),
  );
  const saved = savedClusterfileOf(spec);
  const exported = renderClusterfile({ ...saved.spec, ssh: spec.ssh, hosts: spec.hosts }, saved.secrets);
  expect(JSON.stringify(saved) + exported).not.toContain("marked");
  expect(saved.secrets).toEqual(Object.keys(env).sort());
  expect(withoutLogins(parse(exported, env).spec)).toEqual(withoutLogins(spec));
  expect(parse(exported, { ...env, HOOK_H: "" }).problems).toMatchObject([
    { message: expect.stringContaining("HOOK_H") },
  ]);
});

test("a placeholder that spec.secrets does not list is plain text", () => {
  const { spec } = parse(fileOf({ secrets: ["A"] }, hook("echo ((A)) $((B))")), { A: "((B))\nkind: x", B: "no" });
  expect(spec.hooks[0].script).toBe("echo ((B))\nkind: x $((B))");
});

test.each([
  [{ every: "6h" }, { everySeconds: 21_600, keep: 7, folder: "", recipients: [], unencrypted: false }],
  [
    { every: "1m", keep: 2, folder: "/b", unencrypted: true },
    { everySeconds: 60, keep: 2, folder: "/b", recipients: [], unencrypted: true },
  ],
  [{ every: "1h", recipients: ["age1mistyped"] }, undefined],
  [{ every: "10s" }, undefined],
  [{ keep: 3 }, undefined],
  [{ every: "1h", keep: 0 }, undefined],
  [{ every: "1h", folder: "backups" }, undefined],
  [{ every: "1h", kep: 3 }, undefined],
])("spec.snapshots %j", (snapshots, expected) => {
  const { spec, problems } = parse(fileOf({ snapshots }));
  expect(problems.length === 1 ? undefined : [spec.snapshots, ...problems]).toEqual(expected && [expected]);
});
