import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import { afterEach, beforeEach, expect, onTestFinished, test, vi } from "vitest";
import { sha256 } from "../../../lib/digest.js";
import { Downloads } from "../../../lib/download/downloads.js";
import { locateAge } from "../../../lib/download/locate-age.js";
import { locateNatsServer } from "../../../lib/download/locate-nats-server.js";
import { SLIPWAY_VERSION } from "../../../lib/package-path.js";
import { temporaryFolder } from "../cli/slipway-process.js";
import { startMirror } from "../images/image-bench.js";

beforeEach(() => void vi.stubEnv("SLIPWAY_CACHE", temporaryFolder()));
afterEach(() => void vi.unstubAllEnvs());

test.each([
  ["nats-server", () => locateNatsServer("", () => undefined)],
  ["age", () => locateAge("amd64")],
])("without apt, %s is asked for through HTTPS_PROXY, under Slipway's name", async (_, locate) => {
  const asked = new Set<string>();
  // It opens no tunnel, so nothing leaves this machine.
  const proxy = createServer().on("connect", ({ url, headers }, socket) => {
    asked.add(`${url} ${headers["user-agent"]}`);
    socket.end("HTTP/1.1 403 Forbidden\r\ncontent-length: 0\r\n\r\n");
  });
  await once(proxy.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void proxy.close());
  const unset = ["https_proxy", "no_proxy", "NO_PROXY", "npm_config_https_proxy", "npm_config_no_proxy"];
  for (const name of unset) vi.stubEnv(name, undefined);
  vi.stubEnv("HTTPS_PROXY", `http://127.0.0.1:${proxy.address().port}`);
  vi.stubEnv("PATH", temporaryFolder());
  await expect(locate()).rejects.toMatchObject({ problems: [{ output: expect.stringContaining("status 403") }] });
  expect([...asked]).toEqual([`github.com:443 slipway/${SLIPWAY_VERSION}`]);
});

test("a pinned release is followed through a redirect, and refused if it is not the pinned one", async () => {
  const mirror = await startMirror();
  mirror.write("github.com/tool.tar.gz", "content");
  const fetchAs = (content: string) =>
    new Downloads().pinnedFile({ url: `${mirror.url}/github.com/tool.tar.gz`, sha256: sha256(content) });
  await expect(fetchAs("other")).rejects.toMatchObject({ problems: [{ code: "CHECKSUM_MISMATCH" }] });
  expect(readFileSync((await fetchAs("content")).file, "utf8")).toBe("content");
});
