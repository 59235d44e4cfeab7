import { expect, test } from "vitest";
import { checksumIn, Mirrors } from "../../../../lib/download/downloads.js";

const [OWN, OTHER] = ["a".repeat(64), "b".repeat(64)];

test.each([
  ["alone", OWN, true],
  ["in capitals, with CRLF", `${OWN.toUpperCase()} *tool.tgz\r\n`, true],
  ["among others, under a folder", `${OTHER}  tool.tgz.asc\n${OWN}  _dist/tool.tgz\n`, true],
  ["for another file", `${OWN}  other.tgz\n`, false],
  ["as SHA-512", `${OWN}${OWN}  tool.tgz\n`, false],
  ["with another, both unnamed", `${OWN}\n${OTHER}\n`, false],
])("a checksum %s", (_title, text, isFound) => {
  expect(checksumIn(text, "tool.tgz")).toBe(isFound ? `sha256:${OWN}` : undefined);
});

test("a site's own mirror comes before the mirror of all", () => {
  const mirrors = new Mirrors(["index.docker.io=http://hub.test", "https://all.test/m", "a.test=https://own.test/a/"]);
  const rewritten = ["https://a.test/x?y=1", "https://b.test:8443/x"].map((url) => mirrors.rewrite(new URL(url)).href);
  expect(rewritten).toEqual(["https://own.test/a/x?y=1", "https://all.test/m/b.test:8443/x"]);
  expect(mirrors.of("docker.io").href).toBe("http://hub.test/");
});
