import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { parseClusterfile } from "../../../../lib/clusterfile/index.js";

// Other people's files, which are only parsed. The folder's index.tsv has a header, then for each file:
// its path, its origin, `ok` or `refuse:<why>`, the numbers of masters and workers, and the image.
const folder = process.env.SLIPWAY_SAMPLES;

test.skipIf(!folder)("sample Clusterfiles are read as their index says, or refused as an older generation", () => {
  const rows = readFileSync(join(folder, "index.tsv"), "utf8")
    .split("\n")
    .map((line) => line.split("\t"))
    .filter(([file]) => file.startsWith("clusterfiles/"));
  let accepted = 0;
  for (const [file, , verdict, masters, workers, image] of rows) {
    const content = readFileSync(join(folder, file));
    const { spec, problems, warnings } = parseClusterfile(file, content);
    for (const [, password] of content.toString().matchAll(/passw(?:or)?d: *["']?([\w-]{6,})/gi)) {
      expect.soft(JSON.stringify([problems, warnings]), file).not.toContain(password);
    }
    const isOlder = /^ +(masters:|type: (LABEL|HOSTNAME)\b)/m.test(content.toString());
    if (verdict !== "ok") {
      expect.soft(problems, file).not.toEqual([]);
    } else if (isOlder) {
      expect.soft(problems.map(({ code }) => code).join(), file).toMatch(/UNSUPPORTED_(CLUSTER|PLUGIN)/);
    } else {
      const count = (isMaster) =>
        String(spec?.hosts.filter(({ roles }) => roles.includes("master") === isMaster).length);
      expect.soft([problems, count(true), count(false), spec?.image], file).toEqual([[], masters, workers, image]);
      accepted++;
    }
  }
  expect(accepted).toBeGreaterThan(0);
});
