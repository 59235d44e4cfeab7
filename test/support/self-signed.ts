import { execFileSync } from "node:child_process";

/** A certificate for this DNS name that is its own authority, and its key. */
export function selfSigned(name) {
  const options = `req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1 -keyout - -subj /CN=test -addext subjectAltName=DNS:${name}`;
  const pem = execFileSync("openssl", options.split(" "), { encoding: "utf8", stdio: "pipe" });
  const [key, cert] = pem.split(/(?=-----BEGIN CERTIFICATE)/);
  return { cert, key };
}
