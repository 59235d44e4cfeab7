import { spawnSync } from "node:child_process";
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { application, filesOf, launching, recipeOf } from "./stand-in-image.js";

describe("apps", () => {
  /** Runs the launches in an empty rootfs, with stand-ins for kubectl and helm that print their arguments. */
  async function launch(input) {
    const root = mkdtempSync(join(tmpdir(), "slipway-recipe-"));
    onTestFinished(() => rmSync(root, { recursive: true }));
    mkdirSync(join(root, "application/apps/web"), { recursive: true });
    for (const name of ["kubectl", "helm"]) {
      writeFileSync(join(root, name), `#!/bin/sh\nprintf '%s|' ${name} "$@"\n`, { mode: 0o755 });
    }
    const options = { cwd: root, env: { PATH: `${root}:${process.env.PATH}` }, encoding: "utf8" };
    return (await recipeOf(input)).apps.map(({ script }) => {
      const { stdout, status } = spawnSync("bash", ["--norc", "-c", script], options);
      return `${stdout}${status}`;
    });
  }
  const web = { name: "web", type: "kube", files: ["/it's $(a).yaml", "b.yaml.tmpl"] };
  const chart = { name: "chart", type: "helm" };

  test("launch in order, with names quoted and templates under their rendered name", async () => {
    expect(await launch({ extension: launching(web, chart) })).toEqual([
      "kubectl|apply|-f|application/apps/web/it's $(a).yaml|kubectl|apply|-f|application/apps/web/b.yaml|0",
      "helm|upgrade|--install|chart|application/apps/chart|0",
    ]);
  });

  test.each([
    [["cd .. # up", 'printf %s "${PWD##*/}"'], "web0"],
    [["exit 3", "printf late"], "3"],
    [["false; printf on"], "on0"],
    [["set -e; false; printf late"], "1"],
  ])("the commands %j run as if each had its own shell", async (cmds, expected) => {
    expect(await launch({ extension: launching({ name: "web", cmds }) })).toEqual([expected]);
  });

  test.each([
    ["appNames", { cluster: { appNames: ["chart"] } }, [expect.stringMatching(/^helm/)]],
    ["an empty name", { cluster: { appNames: [""] } }, []],
    ["cmd", { cluster: { cmd: ["printf a", "printf b"] } }, ["a0", "b0"]],
    [
      "an app's own commands",
      {
        documents: [
          application({ launchApps: ["web"], configs: [{ name: "web", launch: { cmds: ["ls application"] } }] }),
        ],
      },
      ["apps\n0"],
    ],
  ])("%s changes what is launched", async (_, input, expected) => {
    expect(await launch({ extension: launching(web, chart), ...input })).toEqual(expected);
  });

  test.each([
    ["without settings", [], "app app own image"],
    ["with settings", [{ name: "web", env: ["A=settings"] }], "settings own own image"],
  ])("an app's templates see its env %s", async (_, configs, expected) => {
    const input = {
      extension: { env: { B: "image", C: "image", D: "image" }, ...launching({ ...web, env: { A: "app", B: "app" } }) },
      cluster: { env: ["A=own", "B=own", "C=own"] },
      documents: [application({ configs })],
      files: {
        "application/apps/web/b.yaml.tmpl": "{{.A}} {{.B}} {{.C}} {{.D}}",
        "application/apps/idle/x.tmpl": "{{",
      },
    };
    expect(await filesOf(input)).toEqual({ "application/apps/web/b.yaml": expected });
  });

  test("an app's files are changed after rendering", async () => {
    const configs = [{ name: "web", files: [{ path: "b.yaml", data: "own: 1", strategy: "merge" }] }];
    const files = { "application/apps/web/b.yaml.tmpl": "port: {{.RegistryPort}}" };
    const changed = await filesOf({ extension: launching(web), documents: [application({ configs })], files });
    expect(changed).toEqual({ "application/apps/web/b.yaml": "port: 5000\nown: 1\n" });
  });
});
