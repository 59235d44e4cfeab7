import { randomBytes } from "node:crypto";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setImmediate as nextTurn } from "node:timers/promises";
import { gunzipSync } from "node:zlib";
import fc from "fast-check";
import { expect, onTestFinished, test, vi } from "vitest";
import { entryAt } from "../../../../lib/images/file-tree.js";
import { cachedLayer, makeLayer } from "../../../../lib/images/layer.js";
import { temporaryFolder } from "../../../service/cli/slipway-process.js";

test("a file that is edited during a build does not enter the cache in the place of its earlier content", async () => {
  const folder = temporaryFolder();
  vi.stubEnv("SLIPWAY_CACHE", folder);
  onTestFinished(vi.unstubAllEnvs);
  const file = join(folder, "file");
  writeFileSync(file, "earlier");
  const entries = { file: await entryAt(file) };
  writeFileSync(file, "edited");
  await expect(makeLayer(entries)).rejects.toMatchObject({ problems: [{ code: "FILE_CHANGED", file }] });
  writeFileSync(file, "earlier");
  expect(String(gunzipSync(readFileSync((await makeLayer(entries)).file)))).toContain("earlier");
});

test.each([0, 1])(
  "at level %i, a layer's digest does not depend on how and when its content arrives",
  async (level) => {
    vi.stubEnv("SLIPWAY_CACHE", temporaryFolder());
    onTestFinished(vi.unstubAllEnvs);
    const content = randomBytes(600_000);
    let builds = 0;
    const digestOf = async (size, chunkBytes, pauses) => {
      async function* open() {
        for (let start = 0; start < size; start += chunkBytes) {
          if (pauses) await nextTurn();
          yield content.subarray(start, Math.min(start + chunkBytes, size));
        }
      }
      return (await cachedLayer(builds++, async () => ({ blob: { size, open } }), level)).digest;
    };
    const arrivals = [
      fc.integer({ min: 1, max: content.length }),
      fc.integer({ min: 500, max: 300_000 }),
      fc.boolean(),
    ];
    await fc.assert(
      fc.asyncProperty(...arrivals, async (size, chunkBytes, pauses) => {
        expect(await digestOf(size, chunkBytes, pauses)).toBe(await digestOf(size, size, false));
      }),
      { seed: 1, numRuns: 25 },
    );
  },
);
