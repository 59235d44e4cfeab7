import { authorityFaults } from "../cluster/authority.js";
import type { CertificateAuthority } from "../contracts/types.js";
import type { Field } from "./field.js";
import { type LocalSource, readSecret } from "./local-source.js";

/**
 * Reads `spec.certificates.ca`. Only an install needs the CA, so it is kept out of the spec, and with that out of the
 * record, the recipe, the plan's differences and every export.
 */
export function readOwnAuthority(field: Field, local: LocalSource | undefined): CertificateAuthority | undefined {
  if (!field.given) return undefined;
  const { certFile, keyFile, keyEnv } = field.section(["certFile", "keyFile", "keyEnv"], { strict: true });
  const [never, keyField] = [field.peek(""), keyEnv.given ? keyEnv : keyFile];
  certFile.requiredText("give the path of the CA's certificate");
  keyField.requiredText("give the path of the CA's key, or name a variable with keyEnv");
  const authority = {
    certificate: certFile.scalar ? readSecret({ text: never, env: never, file: certFile }, local) : "",
    key: keyField.scalar ? readSecret({ text: never, env: keyEnv, file: keyFile }, local) : "",
  };
  if (!authority.certificate || !authority.key) return undefined;
  for (const { of, code, what, next } of authorityFaults(authority, Date.now())) {
    // A CA that has grown old must not keep its file from naming the cluster, as for `cert rotate-ca` or `delete`.
    (of === "key" ? keyField : certFile)[code === "CA_DATES" ? "mistake" : "error"](code, what, next);
  }
  return authority;
}
