import { mkdtempSync, readdirSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { packagePath } from "../../lib/package-path.js";
import { runTool } from "../../lib/programs.js";
import { buildArchive, commandsIn, copyTo, freshRepository } from "../support/packages.js";
import { describeInLab, RealLab } from "../support/real-lab.js";

describeInLab("Slipway, installed outside its checkout", () => {
  let [lab, source, image] = [];
  beforeAll(async () => {
    lab = new RealLab();
    await lab.up(3);
    [source, image] = [await freshRepository(lab.home), join(lab.home, "kubernetes.tar")];
    await lab.outsideJson("image", "save", lab.image, "--to", image);
  });
  afterAll(() => lab.down());

  const expectReady = async (number) => {
    await lab.useMaster(number);
    await lab.expectReadyNodes(number);
    await lab.power("stop", number);
  };

  test.each([
    [
      "the tarball of npm pack",
      1,
      () =>
        runTool("npm", ["pack"], { cwd: source }).then(() =>
          join(
            source,
            readdirSync(source).find((name) => name.endsWith(".tgz")),
          ),
        ),
    ],
    ["a git URL", 2, () => `git+file://${source}`],
  ])("from %s, it installs a cluster", async (_, number, origin) => {
    const prefix = mkdtempSync(join(lab.home, "prefix-"));
    await runTool("npm", ["install", "--global", "--install-links", "--prefix", prefix, await origin()], {
      cwd: prefix,
    });
    const slipway = (...args) =>
      lab.succeeds(lab.inside("env", `SLIPWAY_HOME=${join(prefix, "home")}`, join(prefix, "bin/slipway"), ...args));
    await slipway("image", "load", image);
    await slipway("apply", "-f", lab.fileOf([number], []), "--yes");
    await expectReady(number);

    const program = join(prefix, "lib/program.mts");
    writeFileSync(
      program,
      `import { connect } from "slipway";
      const names: string[] = (await connect("").clusters.listClusters({})).names;
      await connect("").registry.listRegistry({});
      // @ts-expect-error
      await connect("").clusters.scaleUp({ nodes: 1 });`,
    );
    const types = ["--typeRoots", packagePath("node_modules/@types"), "--types", "node"];
    await runTool(
      packagePath("node_modules/.bin/tsc"),
      ["--noEmit", "--strict", "--skipLibCheck", "--module", "nodenext", ...types, program],
      { cwd: prefix },
    );
  });

  test("from the archive, on a host without Node, it installs a cluster on that very host", async () => {
    const archive = await buildArchive(lab.home);
    for (const file of [archive, `${archive}.sha256`, image, lab.fileOf([3], [])]) await copyTo(lab, 3, file, "/root");
    const [unpack, use] = commandsIn("how-to/install.md", "Across an air gap").slice(1);
    expect(unpack).toContain(basename(archive).replace(/\d+\.\d+\.\d+/, "*"));
    await lab.onHost(
      3,
      `set -e; if command -v node; then exit 1; fi; cd /root; export HOME=/root\n${unpack}${use.replace("-f Clusterfile", "$& --yes")}`,
    );
    expect(await lab.onHost(3, "/opt/slipway/libexec/node --version")).toMatch(/^v2[24]\./);
    await expectReady(3);
  });
});
