import { spawnSync } from "node:child_process";
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { packagePath } from "../../lib/package-path.js";

function check(files) {
  const root = mkdtempSync(join(tmpdir(), "slipway-imports-"));
  onTestFinished(() => rmSync(root, { recursive: true }));
  for (const [file, text] of Object.entries(files)) {
    mkdirSync(dirname(join(root, file)), { recursive: true });
    writeFileSync(join(root, file), text);
  }
  return spawnSync(process.execPath, [packagePath("scripts/check-imports.mjs"), root], { encoding: "utf8" });
}

const importOf = (target) => `import { a } from "${target}";\n`;

test.each([
  ["services/kube/a.ts", "../registry/index.js", "services/kube may import only itself and lib"],
  ["services/orchestrator/api/a.ts", "../../kube/index.js", "may import only itself and lib"],
  ["services/kube/a.ts", "../../test/support/a.js", "may import only itself and lib"],
  ["services/kube/a.ts", "ssh2", "only services/host-agent"],
  ["cli/a.ts", "ssh2/lib/agent.js", "only services/host-agent"],
  ["services/host-agent/a.ts", "@kubernetes/client-node", "only services/kube"],
  ["deploy/lab/a.ts", "../../cli/main.js", "deploy may import only itself and lib"],
  ["cli/a.ts", "../services/kube/apps.js", "cli may import only"],
  ["cli/a.ts", "../deploy/lab/hosts/index.js", "cli may import only"],
  ["lib/bus/a.ts", "../../services/kube/index.js", "lib may import only"],
  ["lib/bus/a.ts", "../steps/step.js", "lib's order is"],
  ["lib/errors.ts", "./bus/bus.js", "lib's order is"],
  ["lib/contracts/a.ts", "../errors.js", "lib's order is"],
  ["lib/unlisted/a.ts", "../errors.js", "add lib's new folder"],
  ["lib/bus/a.ts", "../unlisted/a.js", "add lib's new folder"],
])("%s may not import %s", (file, target, rule) => {
  expect(check({ [file]: importOf(target) })).toMatchObject({ status: 1, stderr: expect.stringContaining(rule) });
});

test("imports that follow the rules pass", () => {
  const files = {
    "cli/a.ts": importOf("../services/kube/index.js") + importOf("../deploy/lab/index.js"),
    "lib/steps/a.ts": importOf("../bus/bus.js") + importOf("../errors.js"),
    "lib/files.ts": importOf("./errors.js") + importOf("./contracts/types.js"),
    "services/host-agent/a.ts": importOf("ssh2") + importOf("../../lib/bus/bus.js"),
    // A table of a folder's parts may stand beside a file that those parts import.
    "services/kube/index.ts": importOf("./nodes/a.js"),
    "services/kube/nodes/a.ts": importOf("../gateway.js"),
  };
  expect(check(files)).toMatchObject({ status: 0, stderr: "" });
});

test.each([
  ["a plain import", importOf("../one/other.js")],
  ["a type-only import", 'import type {\n  A,\n  B,\n} from "../one/other.js";\n'],
  ["a re-export", 'export * from "../one/other.js";\n'],
  ["a dynamic import", 'const { a } = await import(\n  "../one/other.js"\n);\n'],
  ["an import for its effects", 'import "../one/other.js";\n'],
])("two folders may not import each other by %s, though no files do", (_, text) => {
  const { status, stderr } = check({ "cli/deep/one/a.ts": importOf("../two/inner/a.js"), "cli/deep/two/b.ts": text });
  expect(status).toBe(1);
  expect(stderr).toContain("cli/deep/one/ is part of an import cycle");
  expect(stderr).toContain("cli/deep/two/b.ts imports cli/deep/one/other.ts");
});

test("a cycle may not lead through a third folder or a single file", () => {
  const { status, stderr } = check({
    "services/kube/one/a.ts": importOf("../two/a.js"),
    "services/kube/two/a.ts": importOf("../between.js"),
    "services/kube/between.ts": importOf("./one/b.js"),
  });
  expect(status).toBe(1);
  expect(stderr).toContain("services/kube/between.ts imports services/kube/one/b.ts");
});
