import { execFileSync } from "node:child_process";
import { X509Certificate } from "node:crypto";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { describeCertificate, parseCertificates, parseLifetime } from "../../../../lib/cluster/certificates.js";
import { reissue } from "../../../../services/kube/kubeadm/certificates.js";

test.each([
  ["10y", 315_360_000],
  ["8760h0m0s", 31_536_000],
  ["1d12h", 129_600],
  ...["", "10", "1.5y", "-1d", "59s", "101y", "10 y", "ten"].map((text) => [text, undefined]),
])("the lifetime %j is %s seconds", (text, seconds) => {
  expect(parseLifetime(text)).toBe(seconds);
});

test.each([["rsa:2048"], ["ec -pkeyopt ec_paramgen_curve:P-384"]])(
  "under a CA with the key %s, a certificate keeps its subject, key and uses, and gains names",
  async (kind) => {
    const folder = mkdtempSync(join(tmpdir(), "slipway-certificates-"));
    onTestFinished(() => rmSync(folder, { recursive: true }));
    const openssl = (words) =>
      execFileSync("openssl", `req -x509 -nodes -newkey ${kind} ${words}`.split(" "), { cwd: folder, stdio: "pipe" });
    const text = (name) => readFileSync(join(folder, name), "utf8");
    openssl("-subj /CN=ca -keyout ca.key -out ca.crt");
    const extensions = [
      "subjectAltName=DNS:old.example,IP:2001:db8::1",
      "extendedKeyUsage=clientAuth",
      "basicConstraints=CA:FALSE",
    ];
    openssl(
      `-subj /O=system:nodes/CN=system:node:a -keyout key -out crt -CA ca.crt -CAkey ca.key -addext ${extensions.join(" -addext ")}`,
    );
    const old = new X509Certificate(text("crt"));

    const terms = { lifetimeSeconds: 400.5 * 86_400, moreNames: ["New.example", "192.0.2.9", "2001:DB8:0::1"] };
    const pem = await reissue(old, { certificate: text("ca.crt"), key: text("ca.key") }, terms);
    const [found] = parseCertificates(`noise\ncertificate=x AAAA /bad\ncertificate=kubelet ${btoa(pem)} /a path`);
    const { certificate } = found;
    const authority = new X509Certificate(text("ca.crt"));
    expect([certificate.verify(authority.publicKey), certificate.checkIssued(authority)]).toEqual([true, true]);
    expect([certificate.subject, certificate.keyUsage, certificate.publicKey.equals(old.publicKey)]).toEqual([
      old.subject,
      old.keyUsage,
      true,
    ]);
    expect({ path: found.path, ...describeCertificate("h", found) }).toMatchObject({
      path: "/a path",
      daysLeft: 400,
      authority: false,
      names: ["old.example", "2001:db8::1", "new.example", "192.0.2.9"],
    });
  },
);
