import { execFileSync } from "node:child_process";
import { rmSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { locateNatsServer } from "../../lib/download/locate-nats-server.js";
import { packagePath } from "../../lib/package-path.js";
import { describeInLab, RealLab } from "../support/real-lab.js";
import { realRegistry } from "../support/real-registry.js";
import { writeFiles } from "../support/write-files.js";

const BYTES = 5 * 1024 ** 3;
const LIMIT_BYTES = 400e6;

describeInLab("an image of 5 GiB", () => {
  let lab: RealLab;
  beforeAll(async () => {
    lab = new RealLab();
    await lab.up(1);
    Object.assign(lab.env, {
      SLIPWAY_NATS_SERVER: await locateNatsServer("", () => undefined),
      SLIPWAY_CACHE: join(lab.home, "cache"),
      NODE_OPTIONS: `--import=${packagePath("test/support/print-peak-memory.mjs")}`,
    });
  });
  afterAll(() => lab.down());

  test("is built, saved, loaded, pushed, pulled and sent to a host in under 400 MB", {
    timeout: 60 * 60_000,
  }, async () => {
    const peaks = {};
    const measure = async (title, running) => {
      const { code, stderr } = await running;
      expect(code, stderr).toBe(0);
      peaks[title] = Math.max(...[...stderr.matchAll(/peak memory: (\d+)/g)].map(([, bytes]) => Number(bytes)));
      console.log(`${title}: ${Math.round(peaks[title] / 1e6)} MB`);
    };
    const image = (verb, ...args) => measure(verb, lab.outside("image", verb, ...args));
    const folder = writeFiles(join(lab.home, "build"), { Kubefile: `FROM ${lab.image}\nCOPY data .` });
    const noise = `openssl enc -aes-128-ctr -K 00 -iv 00 </dev/zero 2>/dev/null | head -c ${BYTES} | tee data | cksum`;
    const checksum = execFileSync("sh", ["-c", noise], { cwd: folder, encoding: "utf8" });
    const [name, archive] = [`${(await realRegistry()).address}/large:v1`, join(lab.home, "large.tar")];

    await image("build", "-t", name, folder);
    for (const spent of [folder, join(lab.home, "cache")]) rmSync(spent, { recursive: true });
    await image("save", name, "--to", archive);
    await image("rm", name);
    await image("load", archive);
    rmSync(archive);
    await image("push", name);
    await image("rm", name);
    await image("pull", name);
    await measure("apply", lab.slipway("apply", "-f", lab.fileOf([1], [], { image: name }), "--yes"));

    expect(await lab.onHost(1, "cksum </var/lib/sealer/data/lab/rootfs/data")).toBe(checksum);
    expect(Object.entries(peaks).filter(([, bytes]) => !(bytes > 0 && bytes < LIMIT_BYTES))).toEqual([]);
  });
});
