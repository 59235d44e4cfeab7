import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { gunzipSync } from "node:zlib";
import { expect, onTestFinished, test, vi } from "vitest";
import { entryAt } from "../../../../lib/images/file-tree.js";
import { makeLayer } from "../../../../lib/images/layer.js";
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
