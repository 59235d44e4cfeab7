import { spawnSync } from "node:child_process";
import { generateKeyPairSync, X509Certificate } from "node:crypto";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, expect, test } from "vitest";
import { authorityFaults, authorityId, signingAuthority } from "../../../../lib/cluster/authority.js";
import { asTrustAnchor, issueCertificate } from "../../../../lib/cluster/issue-certificate.js";
import { sourceOf } from "../../../../lib/clusterfile/local-source.js";
import { parseClusterfile } from "../../../../lib/clusterfile/parse-clusterfile.js";
import { certify } from "../../../support/own-ca.js";
import { seeded } from "../../../support/seeded.js";

const folder = mkdtempSync(join(tmpdir(), "slipway-authority-"));
afterAll(() => rmSync(folder, { recursive: true }));

const [DAY_MS, IS_CA] = [86_400_000, "basicConstraints=CA:TRUE"];
const root = certify(folder, "root");
// Its key id is not the usual digest, as with many CAs.
const own = certify(folder, "own", { issuer: root, extensions: [IS_CA, "subjectKeyIdentifier=0102030405"] });
const other = certify(folder, "other");
const made = (options) => () => certify(folder, "made", options);
const withKey = (key) => () => ({ ...own, key });
const withCertificates = (...texts) => withText(texts.join(""));
const withText = (certificate) => () => ({ ...own, certificate });
const faultsOf = (authority, now = Date.now()) => authorityFaults(authority, now).map(({ what }) => what);

test("a root, an intermediate alone and an intermediate with its chain are accepted", () => {
  for (const authority of [root, own, { ...own, certificate: `# ours\r\n${own.certificate}${root.certificate}` }])
    expect(faultsOf(authority)).toEqual([]);
});

const locked = generateKeyPairSync("ec", { namedCurve: "P-256" }).privateKey.export({
  ...{ type: "pkcs8", format: "pem" },
  ...{ cipher: "aes-128-cbc", passphrase: "secret" },
});

test.each([
  ["a server's certificate", made({ extensions: ["basicConstraints=CA:FALSE"] }), "certificate of a CA"],
  ["a CA that may not sign", made({ extensions: [IS_CA, "keyUsage=digitalSignature"] }), "certificate of a CA"],
  ["a CA for servers only", made({ extensions: [IS_CA, "extendedKeyUsage=serverAuth"] }), "both server and client"],
  ["name constraints", made({ extensions: [IS_CA, "nameConstraints=permitted;DNS:a.example"] }), "name constraints"],
  ["a short RSA key", made({ key: ["rsa:1024"] }), "cannot sign with"],
  ["an Ed25519 key", made({ key: ["ed25519"] }), "cannot sign with"],
  ["a CA with 10 days left", made({ days: 10 }), "has a CA that expires at"],
  ["another CA's key", withKey(other.key), "does not belong"],
  ["a key with a passphrase", withKey(locked), "passphrase"],
  ["a certificate as the key", withKey(own.certificate), "not a private key"],
  ["another root in the chain", withCertificates(own.certificate, other.certificate), "1 was not issued by"],
  ["a chain with the root first", withCertificates(root.certificate, own.certificate), "with the key's certificate"],
  ["a key among the certificates", withCertificates(own.certificate, own.key), "holds a private key"],
  ["a chain that is cut short", withCertificates(own.certificate, root.certificate.slice(0, 99)), "not a certificate"],
])("%s is refused", (_title, authority, words) => {
  expect(faultsOf(authority())[0]).toContain(words);
});

test("a CA is refused before and after its time, and so is its issuer", () => {
  const chain = { ...own, certificate: own.certificate + root.certificate };
  expect(faultsOf(own, Date.now() - DAY_MS)).toEqual([expect.stringContaining("is not valid before")]);
  expect(faultsOf(chain, Date.now() + 901 * DAY_MS).join()).toMatch(/a CA that expired .*an issuer that expired/);
});

test("no damage to the texts makes the check throw, or quote the key", () => {
  const { below, pick } = seeded("authority");
  for (let round = 0; round < 300; round++) {
    const authority = { certificate: own.certificate + root.certificate, key: own.key };
    const field = pick(["certificate", "key"]);
    const at = below(authority[field].length);
    authority[field] =
      authority[field].slice(0, at) + pick(["", "A", "-", "\n"]) + authority[field].slice(at + below(3));
    expect(JSON.stringify(authorityFaults(authority, Date.now()))).not.toContain(own.key.split("\n")[2]);
  }
});

test("OpenSSL accepts what an intermediate signs under its copy and under its root, and the copy admits no sibling", async () => {
  const anchor = await asTrustAnchor({ ...own, certificate: own.certificate + root.certificate });
  const leaf = await issueCertificate(anchor, { commonName: "api", names: ["kubernetes"], lifetimeSeconds: 60 });
  const sibling = certify(folder, "sibling", { issuer: root, extensions: [] });
  writeFileSync(join(folder, "anchor.crt"), anchor.certificate);
  writeFileSync(join(folder, "leaf.crt"), leaf.certificate);
  const verifies = (...args) => spawnSync("openssl", ["verify", ...args], { cwd: folder }).status === 0;
  expect(verifies("-CAfile", "anchor.crt", "leaf.crt")).toBe(true);
  expect(verifies("-CAfile", "root.crt", "-untrusted", "own.crt", "leaf.crt")).toBe(true);
  expect(verifies("-CAfile", "anchor.crt", "-untrusted", "root.crt", sibling.certFile)).toBe(false);
  expect(authorityId(new X509Certificate(anchor.certificate))).toBe(authorityId(new X509Certificate(own.certificate)));
  expect((await asTrustAnchor(root)).certificate).toBe(root.certificate);
});

test("of a rotation's two CAs, the key chooses the one that signs", () => {
  expect(signingAuthority({ certificate: other.certificate + root.certificate, key: root.key }).certificate).toBe(
    root.certificate,
  );
});

function parsed(ca, files = { "ca.crt": own.certificate, "ca.key": own.key }) {
  const hosts = [{ ips: ["192.0.2.1"], roles: ["master"] }];
  const spec = { image: "k:1", ssh: { passwd: "password" }, hosts, certificates: { ca } };
  const text = JSON.stringify({ apiVersion: "sealer.io/v2", kind: "Cluster", metadata: { name: "c" }, spec });
  return parseClusterfile("Clusterfile", Buffer.from(text), sourceOf({ files, env: { KEY: own.key } }));
}
const FILES = { certFile: "ca.crt", keyFile: "ca.key" };

test("a Clusterfile's CA is read from files or a variable, and leaves its spec as it is", () => {
  for (const ca of [FILES, { certFile: "ca.crt", keyEnv: "KEY" }]) {
    const { problems, authority, spec } = parsed(ca);
    expect([problems, authority.key.trim(), spec]).toEqual([[], own.key.trim(), parsed(undefined).spec]);
  }
});

test.each([
  [{ certFile: "ca.crt" }, "MISSING_FIELD"],
  [{ keyFile: "ca.key" }, "MISSING_FIELD"],
  [{ ...FILES, keyFile: "gone.key" }, "SECRET_UNREADABLE"],
  [{ ...FILES, keyEnv: "KEY" }, "DUPLICATE_KEY"],
  [{ ...FILES, keyFile: "ca.crt" }, "INVALID_CA"],
])("the Clusterfile's CA %j is refused with %s", (ca, code) => {
  expect(parsed(ca).problems).toMatchObject([{ code, line: 1 }]);
});

test("a key that is pasted into the Clusterfile is refused, and not quoted", () => {
  for (const field of ["key", "keyFile", "keyEnv"]) {
    const { problems } = parsed({ certFile: "ca.crt", [field]: own.key });
    expect(problems).not.toEqual([]);
    expect(JSON.stringify(problems)).not.toContain(own.key.split("\n")[2]);
  }
});

test("a CA that is about to expire refuses only a file that is applied", () => {
  const { certificate, key } = certify(folder, "old", { days: 3 });
  const { problems, mistakes } = parsed(FILES, { "ca.crt": certificate, "ca.key": key });
  expect({ problems, mistakes }).toMatchObject({ problems: [], mistakes: [{ code: "CA_DATES" }] });
});
