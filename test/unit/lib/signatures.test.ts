import { generateKeyPairSync } from "node:crypto";
import fc from "fast-check";
import { expect, test } from "vitest";
import { sha256 } from "../../../lib/digest.js";
import { isSignedBy, parsePublicKeys, signImage } from "../../../lib/images/signatures.js";

const image = { name: "shop:v1", digest: `sha256:${sha256("shop")}` };
const pemOf = ({ publicKey }) => publicKey.export({ type: "spki", format: "pem" });

test.each([
  ["ec", { namedCurve: "P-256" }],
  ["ed25519", {}],
  ["rsa", { modulusLength: 2048 }],
])("a signature by %s holds for its image alone, and not with any one bit changed", (type, options) => {
  const pair = generateKeyPairSync(type, options);
  const [key] = parsePublicKeys(`# the release key\r\n${pemOf(pair).replaceAll("\n", "\r\n")}`, "keys");
  const signed = signImage(pair.privateKey, image);
  expect(isSignedBy(key, image.digest, signed)).toBe(true);
  expect(isSignedBy(key, `sha256:${sha256("other")}`, signed)).toBe(false);
  const places = fc.constantFrom(["payload", "utf8"], ["signature", "base64"]);
  const holdsNoMore = ([field, encoding], position, bit) => {
    const bytes = Buffer.from(signed[field], encoding);
    bytes[position % bytes.length] ^= 1 << bit;
    return !isSignedBy(key, image.digest, { ...signed, [field]: bytes.toString(encoding) });
  };
  fc.assert(fc.property(places, fc.nat(), fc.nat(7), holdsNoMore), { seed: 1, numRuns: 100 });
});

test("a file of keys is refused whole if one is cut off or weak, or if it has only a private key", () => {
  const pair = generateKeyPairSync("ed25519");
  const parse = (text) => () => parsePublicKeys(text, "keys");
  expect(parse(pemOf(pair) + pemOf(pair).slice(0, 50))).toThrow("number 2 is damaged");
  expect(parse(pemOf(generateKeyPairSync("rsa", { modulusLength: 1024 })))).toThrow("not supported");
  expect(parse(pair.privateKey.export({ type: "pkcs8", format: "pem" }))).toThrow("no public key");
});
