import { spawnSync } from "node:child_process";
import { copyFileSync, mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { packagePath } from "../../lib/package-path.js";

test.each([
  ["services/kube/a.ts", "../registry/index.js", false],
  ["services/orchestrator/plan/a.ts", "../../kube/index.js", false],
  ["services/kube/a.ts", "ssh2", false],
  ["services/host-agent/a.ts", "@kubernetes/client-node", false],
  ["lib/bus/a.ts", "../../services/kube/index.js", false],
  ["cli/a.ts", "../services/kube/apps.js", false],
  ["cli/a.ts", "../services/kube/index.js", true],
  ["services/kube/a.ts", "../../lib/bus/bus.js", true],
])("the linter on %s importing %s: allowed is %s", (file, target, allowed) => {
  const folder = mkdtempSync(join(tmpdir(), "slipway-lint-"));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  for (const name of ["biome.json", ".gitignore"]) copyFileSync(packagePath(name), join(folder, name));
  mkdirSync(dirname(join(folder, file)), { recursive: true });
  writeFileSync(join(folder, file), `import { a } from "${target}";\n\na();\n`);
  const { status, stderr } = spawnSync(packagePath("node_modules/.bin/biome"), ["lint", file], {
    cwd: folder,
    encoding: "utf8",
  });
  expect([status === 0, stderr.includes("noRestrictedImports")], stderr).toEqual([allowed, !allowed]);
});
