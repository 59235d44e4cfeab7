import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { checkDestination } from "../../../cli/output/replace-file.js";
import { temporaryFolder } from "../../service/cli/slipway-process.js";

test("a destination that cannot become a file is bad input", async () => {
  const folder = temporaryFolder();
  writeFileSync(join(folder, "file"), "");
  for (const file of ["-", folder, `${folder}/new/`, `${folder}/file/page`, `${folder}/missing/page`])
    await expect(checkDestination(file), file).rejects.toMatchObject({
      kind: "FAILURE_KIND_INPUT",
      problems: [{ code: "FILE_UNWRITABLE", file }],
    });
  for (const name of ["file", "new"]) await expect(checkDestination(join(folder, name))).resolves.toBeUndefined();
});
