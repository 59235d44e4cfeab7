import { mkdtempSync, rmSync, statSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { Keyring } from "../../../../lib/secrets/keyring.js";
import { scrub, withoutSecrets } from "../../../../lib/secrets/scrub.js";

test("a sealed value opens only whole, and only under its own pool's key", () => {
  const folder = mkdtempSync(join(tmpdir(), "slipway-keys-"));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  const sealed = new Keyring(folder).seal("north", Buffer.from("s3cret"));
  const reopened = new Keyring(folder);
  expect(sealed.includes("s3cret")).toBe(false);
  expect(reopened.open("north", sealed).toString()).toBe("s3cret");
  expect(statSync(join(folder, "north.json")).mode & 0o777).toBe(0o600);
  expect(() => reopened.open("south", sealed)).toThrow(/does not hold/);
  expect(() => reopened.open("north", sealed.subarray(0, -1))).toThrow();
  expect(() => reopened.open("north", Buffer.concat([Buffer.of(2), sealed.subarray(1)]))).toThrow(/format version 2/);
});

test("remote output loses known secrets, join tokens and private keys", () => {
  const output = "pw a.b*c, not aXbbc; token abcdef.0123456789abcdef\n-----BEGIN EC PRIVATE KEY-----\nMHcCAQ";
  expect(scrub(output, ["a.b*c", "a.b", ""])).toBe("pw [hidden], not aXbbc; token [hidden]\n[hidden]");
});

test("env is shown without the values that are secrets", () => {
  expect(withoutSecrets({ key: "value", DB_PASS: "x", URL: "postgres://u:p@w@h/db" })).toEqual({
    key: "value",
    DB_PASS: "[hidden]",
    URL: "postgres://u:[hidden]@h/db",
  });
});

test("a known secret is hidden in base64 too", () => {
  expect(scrub(`a ${btoa("hunter-two")} b ${btoa("hunter-two\n")}`, ["hunter-two"])).toBe("a [hidden]== b [hidden]=");
});
