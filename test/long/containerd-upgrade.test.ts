import { afterAll, beforeAll, expect, test } from "vitest";
import { inOrder } from "../support/in-order.js";
import { describeInLab, eventually, RealLab } from "../support/real-lab.js";
import { pod } from "../support/workloads.js";

// The only node of a cluster is not drained, so containerd 2 has to take over the pods and shims of 1.7.
describeInLab("an upgrade that takes a node from containerd 1.7 to 2", () => {
  let lab: RealLab;
  let image: string;
  const runtime = async () => (await lab.nodes()).host1.status.nodeInfo.containerRuntimeVersion;
  beforeAll(async () => {
    lab = new RealLab();
    await lab.up(1, ["--kubernetes", "1.30.3"]);
    ({ image } = await lab.outsideJson("lab", "image", "--kubernetes", "1.31.4"));
    await lab.json("apply", "-f", lab.fileOf([1], []), "--yes");
    await lab.useMaster(1);
  });
  afterAll(() => lab.down());
  inOrder();

  test("a running pod keeps its sandbox and can still be entered and deleted, and a new one starts", async () => {
    expect(await runtime()).toMatch(/^containerd:\/\/1\.7\./);
    await eventually(() => lab.create(pod("old", { nodeName: "host1" })));
    await eventually(() => lab.kubectl("exec", "old", "--", "true"));
    const sandbox = () =>
      lab.onHost(
        1,
        'ctr -n k8s.io containers list -q \'labels."io.kubernetes.pod.name"==old,labels."io.cri-containerd.kind"==sandbox\'',
      );
    const before = await sandbox();
    await lab.json("upgrade", image, "--yes");
    expect(await runtime()).toMatch(/^containerd:\/\/2\./);
    expect(await sandbox()).toBe(before);
    expect(before).toMatch(/^\w{64}\n$/);
    await eventually(() => lab.kubectl("exec", "old", "--", "true"));
    await lab.kubectl("delete", "pod", "old", "--timeout=1m");
    await lab.expectPodNetwork(1);
  });

  test("delete leaves nothing of either release", async () => {
    await lab.json("delete", "--yes");
    await lab.expectAsBefore(1);
  });
});
