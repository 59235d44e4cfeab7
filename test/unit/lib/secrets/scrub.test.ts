import { execFileSync, spawnSync } from "node:child_process";
import fc from "fast-check";
import { expect, test } from "vitest";
import { parseClusterfile } from "../../../../lib/clusterfile/parse-clusterfile.js";
import { scrub, scrubWidely, secretsOf, withoutSecrets } from "../../../../lib/secrets/scrub.js";
import { savedClusterfileOf } from "../../../../services/orchestrator/cluster/export/saved-clusterfile.js";

const declaring = (...declared) => ({ declared, inferred: [] });
const inferring = (...inferred) => ({ declared: [], inferred });

function parse(spec, variables = {}) {
  const hosts = [{ ips: ["192.0.2.1"], roles: ["master"] }];
  const secrets = Object.keys(variables);
  const file = { kind: "Cluster", metadata: { name: "c" }, spec: { image: "i", hosts, secrets, ...spec } };
  const local = { env: (name) => variables[name], file() {}, sshConfig() {} };
  return parseClusterfile("Clusterfile", Buffer.from(JSON.stringify(file)), local);
}

const SECRET_NAMES =
  "EncryptionKey DB_PASS PGPASSWORD apiKey APIKEY KEY SSHPASS MYSQL_PWD TOKEN_2 SECRET_KEY_BASE AUTH";
const OTHER_NAMES = "KEYBOARD key MONKEY BYPASS AUTHOR TOKENIZER TOKEN_FILE SSH_PUBLIC_KEY topologyKey AUTH_MODE";

test.each([
  ...SECRET_NAMES.split(" ").map((name) => [name, true]),
  ...OTHER_NAMES.split(" ").map((name) => [name, false]),
])("logs, the export, the bundle and validate agree on whether %s is a secret", (name, isSecret) => {
  const { spec } = parse({ env: [`${name}=canary-1`] });
  const shown = {
    log: scrub("got canary-1", secretsOf(spec)),
    exported: JSON.stringify(savedClusterfileOf(spec)),
    bundled: scrubWidely(`${name}=canary-1`, declaring()),
    validated: withoutSecrets(spec.env, declaring())[name],
  };
  const hiding = Object.keys(shown).filter((where) => !shown[where].includes("canary-1"));
  expect(hiding).toEqual(isSecret ? Object.keys(shown) : []);
});

test("ordinary short values never garble a log", () => {
  const env = ["KEYBOARD=us", "TOKEN=1", "AUTH=none", "DB_PASS=test", "SECRET=true", "TLS_KEY=/etc/tls.key"];
  const { spec } = parse({ env, ssh: { passwd: "st" } });
  const log = "exit status 1 on 192.0.2.1: none is the latest, true for /etc/tls.key";
  expect(scrub(log, secretsOf(spec))).toBe(log);
  expect(scrub("--db test", secretsOf(spec))).toBe("--db [hidden]");
});

test("a declared value is hidden whatever its name and length", () => {
  const { spec } = parse({ env: ["Licence=((A))", "Pin=((B))"] }, { A: "licence-1", B: "471" });
  expect(scrub("licence-1 -p471x", secretsOf(spec))).toBe("[hidden] -p[hidden]x");
});

test("remote output loses known secrets, join tokens, private keys and the passwords in URLs", () => {
  const output = "pw a.b*c, not aXbbc; abcdef.0123456789abcdef s://u:p@w@h\n-----BEGIN EC PRIVATE KEY-----\nMHcCAQ";
  expect(scrub(output, inferring("a.b*c", "a.b", ""))).toBe(
    "pw [hidden], not aXbbc; [hidden] s://u:[hidden]@h\n[hidden]",
  );
});

test("overlapping secrets leave no piece, and scrubbing twice changes nothing", () => {
  const secrets = declaring("abcdef", "defghi", "id");
  expect(scrub(scrub("x abcdefghi y", secrets), secrets)).toBe("x [hidden] y");
});

test("a secret is hidden in base64, wherever it starts", () => {
  expect(scrub(`a ${btoa("hunter-two")} b ${btoa("hunter-two\n")}`, inferring("hunter-two"))).toBe(
    "a [hidden]== b [hidden]=",
  );
  for (const user of ["a:", "ab:", "abc:"])
    expect(scrub(btoa(`${user}hunter-two!`), inferring("hunter-two"))).toMatch(/^.{0,6}\[hidden\].{0,6}$/);
});

test("a declared value is hidden as bash, JSON and URLs spell it", () => {
  const piece = fc.constantFrom(" ", "'", '"', "\\", "$", "\n", "\t", "*", "&", "=", "(", "#");
  const property = fc.property(fc.array(piece, { maxLength: 4 }), (pieces) => {
    const value = `CANARY${pieces.join("")}CANARY`;
    const env = { ...process.env, value };
    const traced = spawnSync("bash", ["-c", 'set -x; true --code "$value"; a=$value'], { env }).stderr;
    const quoted = execFileSync("bash", ["-c", 'printf %q "$value"'], { env });
    const log = [traced, quoted, JSON.stringify({ value }), encodeURIComponent(value)].join("\n");
    expect(scrub(log, declaring(value))).not.toContain("CANARY");
  });
  fc.assert(property, { seed: 1, numRuns: 60 });
});

test.each(["CANARY two", `CANARY "${"x".repeat(200)}`])("a fault in the file does not quote the declared %j", (A) => {
  const { problems } = parse({ dataRoot: "((A))", agentPool: "pool ((A))" }, { A });
  expect(problems.map(({ message }) => message)).toEqual(Array(2).fill(expect.stringContaining("[hidden]")));
  expect(JSON.stringify(problems)).not.toContain("CANARY");
});

test("the passwords of ten thousand hosts are each hidden, and each named, in their own texts", () => {
  const { spec } = parse({});
  const hosts = Array.from({ length: 10_000 }, (_, index) => ({
    ...spec.hosts[0],
    address: `host-${index}`,
    env: { TOKEN: `CANARY-${index}.`, Note: `for CANARY-${index}.` },
  }));
  const secrets = secretsOf({ ...spec, hosts });
  expect(new Set(hosts.map(({ env }) => scrub(env.Note, secrets)))).toEqual(new Set(["for [hidden]"]));
  const saved = savedClusterfileOf({ ...spec, hosts });
  expect([saved.secrets.length, JSON.stringify(saved).includes("CANARY")]).toEqual([10_000, false]);
});
