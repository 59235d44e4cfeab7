import { X509Certificate } from "node:crypto";
import { expect, test } from "vitest";
import { replicaNames } from "../../../../lib/cluster/certificates.js";
import { createAuthority, issueCertificate } from "../../../../lib/cluster/issue-certificate.js";

test("the addresses in a registry's cert become IP names of its certificate", async () => {
  const registry = { domain: "hub", certificateNames: [], certificateAddresses: ["192.0.2.9"] };
  const { certificate } = await issueCertificate(await createAuthority("CA", "c"), {
    commonName: "registry",
    names: replicaNames(registry, "192.0.2.1"),
    lifetimeSeconds: 60,
  });
  expect(new X509Certificate(certificate).subjectAltName).toBe("DNS:hub, IP Address:192.0.2.1, IP Address:192.0.2.9");
});
