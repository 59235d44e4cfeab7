import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { inOrder } from "../support/in-order.js";
import { markOfImage, pushImage } from "../support/lab-registry.js";
import { describeInLab, eventually, RealLab } from "../support/real-lab.js";

describeInLab("what a cluster of one host keeps", () => {
  let lab: RealLab;
  beforeAll(async () => {
    lab = new RealLab();
    await lab.up(1);
    for (const name of ["one", "two", "three"])
      await lab.build(`site:${name}`, { Kubefile: `FROM ${lab.image}\nCOPY ${name} site/\n`, [name]: name });
    await lab.json("apply", "-f", lab.fileOf([1], [], { image: "site:one" }), "--yes");
    await lab.useMaster(1);
  });
  afterAll(() => lab.down());
  inOrder();

  test("after two upgrades, the host has the files of the last two images, and no more", async () => {
    for (const image of ["site:two", "site:three"]) await lab.json("upgrade", image, "--yes");
    const found = await lab.onHost(1, "cd /var/lib/sealer/data/lab; find . -path '*/site/*' -o -name '*.layer' | sort");
    expect(found).toBe("./previous/site/two\n./rootfs/site/three\n");
  });

  test("a backup with the registry brings a pushed image back to a wiped host", async () => {
    const file = join(lab.home, "all.tar.gz");
    await pushImage(lab, 1, "team/tool:v1", "from the backup");
    await lab.json("backup", "--unencrypted", "--with-registry", "--to", file);
    await lab.power("wipe", 1);
    await lab.takeAsBare();
    await lab.json("forget-host-key", lab.address(1));
    await lab.json("restore", "--from", file, "--yes");
    await lab.useMaster(1);
    await eventually(() => lab.kubectl("get", "serviceaccount", "default"));
    expect(await markOfImage(lab, 1, "team/tool:v1")).toBe("from the backup");
    expect(await lab.json("status")).toMatchObject({ problems: [], drift: [] });
    await lab.json("delete", "--yes");
    await lab.expectAsBefore(1);
  });
});
