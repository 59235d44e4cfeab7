import { X509Certificate } from "node:crypto";
import { expect, test } from "vitest";
import { replicaNames } from "../../../../lib/certificates/names.js";
import { createAuthority, issueCertificate } from "../../../../services/registry/reconciler/certificates.js";

test("the addresses in a registry's cert become IP names of its certificate", async () => {
  const registry = { domain: "hub", certificateNames: [], certificateAddresses: ["192.0.2.9"] };
  const { certificate } = await issueCertificate(await createAuthority("c"), replicaNames(registry, "192.0.2.1"), 60);
  expect(new X509Certificate(certificate).subjectAltName).toBe("DNS:hub, IP Address:192.0.2.1, IP Address:192.0.2.9");
});
