import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";

const CA = ["basicConstraints=critical,CA:TRUE", "keyUsage=critical,keyCertSign,cRLSign"];
const P256 = ["ec", "-pkeyopt", "ec_paramgen_curve:P-256"];

/** Has openssl make NAME.crt and NAME.key in the folder, as a company would. Without an issuer it is self-signed. */
export function certify(
  folder,
  name,
  { issuer, subject = `/CN=${name}`, extensions = CA, key = P256, days = 900 } = {},
) {
  const [certFile, keyFile] = ["crt", "key"].map((kind) => join(folder, `${name}.${kind}`));
  execFileSync(
    "openssl",
    [
      ...["req", "-x509", "-config", "/dev/null", "-nodes", "-newkey", ...key, "-subj", subject, "-days", String(days)],
      ...["-keyout", keyFile, "-out", certFile, ...extensions.flatMap((each) => ["-addext", each])],
      ...(issuer ? ["-CA", issuer.certFile, "-CAkey", issuer.keyFile] : []),
    ],
    { stdio: "pipe" },
  );
  return { certFile, keyFile, certificate: readFileSync(certFile, "utf8"), key: readFileSync(keyFile, "utf8") };
}
