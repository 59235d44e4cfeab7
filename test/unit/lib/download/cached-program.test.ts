import { once } from "node:events";
import { mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { copyFile } from "node:fs/promises";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { sha256 } from "../../../../lib/digest.js";
import { cachedProgram, downloadRelease } from "../../../../lib/download/cached-program.js";

test("a program comes from the next source when one fails, and from the cache after that", async () => {
  const cache = mkdtempSync(join(tmpdir(), "slipway-cache-"));
  vi.stubEnv("SLIPWAY_CACHE", cache);
  const server = createServer((_request, response) => response.end("the program"));
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => {
    server.close();
    vi.unstubAllEnvs();
    rmSync(cache, { recursive: true });
  });
  const tried = [];
  const locate = () =>
    cachedProgram({
      name: "tool",
      build: { release: "v1" },
      file: "tool",
      sources: {
        async broken(scratch) {
          writeFileSync(join(scratch, "leftover"), "");
          throw new Error("there is no such package");
        },
        async release(scratch) {
          expect(readdirSync(scratch)).toEqual([]);
          const url = `http://127.0.0.1:${server.address().port}/tool`;
          await copyFile(await downloadRelease(url, sha256("the program")), join(scratch, "fetched"));
          return join(scratch, "fetched");
        },
      },
      failure: { code: "TOOL_MISSING", message: "the tool could not be fetched" },
      onFetch: (source) => tried.push(source),
    });

  const path = await locate();
  expect(readFileSync(path, "utf8")).toBe("the program");
  expect(readdirSync(dirname(path))).toEqual(["tool"]);
  expect(await locate()).toBe(path);
  expect(tried).toEqual(["broken", "release"]);
});
