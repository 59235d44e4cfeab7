import { readFileSync, writeFileSync } from "node:fs";
import { afterAll, beforeAll, expect, test } from "vitest";
import { inOrder } from "../support/in-order.js";
import { importLive, layOutAsSealos, OLD_IMAGE } from "../support/other-installers.js";
import { describeInLab, RealLab } from "../support/real-lab.js";

describeInLab("a cluster that is laid out as sealos leaves one", () => {
  let lab: RealLab;
  let file: string;
  beforeAll(async () => {
    lab = new RealLab();
    await lab.up(2, ["--kubernetes", "1.33.4"]);
    await layOutAsSealos(lab, 1, [2]);
    ({ file } = await importLive(lab, 1));
  });
  afterAll(() => lab.down());
  inOrder();

  test("a file in which the registry has another name is refused before any change", async () => {
    writeFileSync(`${file}.other`, readFileSync(file, "utf8").replace("domain: sealos.hub", "domain: other.hub"));
    const { code, stderr } = await lab.slipway("adopt", "-f", `${file}.other`, "--yes");
    expect([code, stderr]).toEqual([3, expect.stringContaining("pods name the registry sealos.hub")]);
    await lab.onHost(1, "test ! -e /var/lib/slipway");
  });

  test("adopt retires lvscare and the registry, whose name goes on answering and whose data stays", async () => {
    await lab.json("adopt", "-f", file, "--yes");
    expect(await lab.onHost(2, "ls /etc/kubernetes/manifests")).toBe("");
    await lab.onHost(
      1,
      "! systemctl is-enabled registry && test -d /var/lib/registry/docker/registry/v2/repositories/shop",
    );
    await lab.expectPodNetwork(2, `sealos.hub:5000/${OLD_IMAGE}`);
    expect(await lab.json("status")).toMatchObject({ problems: [], drift: [] });
  });
});
