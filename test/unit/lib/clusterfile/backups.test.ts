import fc from "fast-check";
import { expect, test } from "vitest";
import { formatS3Url, isMetadataAddress, parseS3Url } from "../../../../lib/cluster/backup-place.js";
import { parseClusterfile } from "../../../../lib/clusterfile/parse-clusterfile.js";
import { scrub, secretsOf } from "../../../../lib/secrets/scrub.js";
import { renderClusterfile } from "../../../../services/orchestrator/cluster/export/render-clusterfile.js";
import { savedClusterfileOf } from "../../../../services/orchestrator/cluster/export/saved-clusterfile.js";

const RECIPIENT = "age1ql3z7hjy54pw3hyww5ayyfg7zqgvc7w3j2elw8zmrj2kg5sfn9aqmcac8p";
const ENV = { ID: "writer", SECRET: "a/long+secret", AWS_ACCESS_KEY_ID: "ambient", AWS_SECRET_ACCESS_KEY: "ambient" };
const USUAL = {
  ...{ to: "s3://bucket/a/b/", every: "6h", recipients: [RECIPIENT], endpoint: "https://s3.example.com:9000/" },
  ...{ accessKeyIdEnv: "ID", secretAccessKeyEnv: "SECRET" },
};

const parseText = (text, env) =>
  parseClusterfile("f", Buffer.from(text), { env: (name) => env[name], file() {}, sshConfig() {} });

function parse(backups, ...documents) {
  const spec = { image: "i", hosts: [{ ips: ["192.0.2.1"], roles: ["master"] }], backups: { ...USUAL, ...backups } };
  const all = [{ kind: "Cluster", metadata: { name: "c" }, spec }, ...documents];
  return parseText(all.map((each) => JSON.stringify(each)).join("\n---\n"), ENV);
}

test("spec.backups has defaults, hides its secret, and means the same when it is exported", () => {
  const { spec, problems } = parse({ withRegistry: true });
  expect([problems, spec.backups]).toMatchObject([
    [],
    { to: "s3://bucket/a/b", everySeconds: 21_600, keep: 14, region: "us-east-1", secretAccessKey: ENV.SECRET },
  ]);
  expect(scrub(`writer ${ENV.SECRET}`, secretsOf(spec))).toBe("writer [hidden]");
  const saved = savedClusterfileOf(spec);
  const exported = renderClusterfile({ ...saved.spec, hosts: spec.hosts }, saved.secrets);
  expect(exported).not.toMatch(/writer|long\+secret/);
  const again = parseText(exported, { BACKUPS_ACCESS_KEY_ID: ENV.ID, BACKUPS_SECRET_ACCESS_KEY: ENV.SECRET });
  expect([again.problems, again.spec.backups]).toEqual([[], spec.backups]);
});

test.each([
  [{ recipients: [] }, "MISSING_FIELD"],
  [{ recipients: ["AGE-SECRET-KEY-1HUSH"] }, "INVALID_RECIPIENT"],
  [{ endpoint: undefined }, "MISSING_FIELD"],
  [{ secretAccessKeyEnv: undefined }, "MISSING_FIELD"],
  [{ secretAccessKeyEnv: "UNSET" }, "SECRET_UNREADABLE"],
  [{ accessKeyIdEnv: "SECRET" }, "INVALID_BACKUPS"],
  [{ to: "s3://id:HUSH@bucket" }, "INVALID_BACKUPS"],
  [{ to: "s3://bucket/a/../b" }, "INVALID_BACKUPS"],
  [{ endpoint: "https://id:HUSH@s3.example.com" }, "INVALID_BACKUPS"],
  [{ endpoint: "https://s3.example.com/bucket" }, "INVALID_BACKUPS"],
  [{ endpoint: "https://192.0.2.9", virtualHosted: true }, "INVALID_BACKUPS"],
  [{ keep: 0 }, "INVALID_BACKUPS"],
  [{ every: "30s" }, "INVALID_BACKUPS"],
  [{ kep: 3 }, "UNKNOWN_FIELD"],
])("%o is refused with %s, and no secret is quoted", (backups, code) => {
  const { problems } = parse(backups);
  expect(problems).toMatchObject([{ code, message: expect.stringContaining("spec.backups") }]);
  expect(JSON.stringify(problems)).not.toMatch(/HUSH|long\+secret/);
});

test("plain HTTP draws a warning, and an external etcd is a mistake", () => {
  expect(parse({ endpoint: "http://s3.example.com" }).warnings).toMatchObject([{ code: "BACKUPS_WITHOUT_TLS" }]);
  const etcd = { external: { endpoints: ["https://192.0.2.7:2379"] } };
  expect(parse({}, { kind: "ClusterConfiguration", etcd }).mistakes).toMatchObject([{ code: "NEEDS_LOCAL_ETCD" }]);
});

test("link-local addresses are told from those of storage, however they are spelt", () => {
  const addresses = ["169.254.1.1", "::ffff:a9fe:101", "FE80::1%eth0", "192.0.2.9", "2001:db8::9", "127.0.0.1", "s3"];
  expect(addresses.filter(isMetadataAddress)).toEqual(addresses.slice(0, 3));
});

test("an accepted URL is unchanged by the normalising of a request's path", () => {
  const pieces = fc.array(fc.constantFrom("/", "/", "a", "a", ".", "..", "%2e", "?", "\\", " "), { maxLength: 6 });
  const property = fc.property(pieces, (parts) => {
    const url = `s3://bucket/${parts.join("")}`;
    const path = parseS3Url(url);
    if (!path) return;
    expect(new URL(`/${path.key}`, "https://s3.example.com").pathname).toBe(`/${path.key}`);
    expect(formatS3Url(path)).toBe(url.replace(/\/$/, ""));
  });
  fc.assert(property, { seed: 1, numRuns: 1_000 });
});
