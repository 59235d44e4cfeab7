import { afterAll, beforeAll, expect, test } from "vitest";
import { describeWithEarlierRelease, earlierInstallation, type Installation } from "../support/earlier-release.js";
import { inOrder } from "../support/in-order.js";
import { failedPullsDuring, markOfImage, pushImage, uploadStatuses } from "../support/lab-registry.js";
import { RealLab } from "../support/real-lab.js";

const IMAGE = "sea.hub:5000/library/busybox:lab";

// One master is the hard case: no other replica can take the pulls while its own restarts.
describeWithEarlierRelease("the open registry of a cluster that the earlier release made", () => {
  const lab = new RealLab("debian12");
  let today: Installation;
  const fileWith = (localRegistry = {}) => lab.fileOf([1], [2], { registry: { localRegistry } });
  const applyUnderPulls = async (localRegistry = {}) => {
    const apply = () => today.json("apply", "-f", fileWith(localRegistry), "--yes");
    expect.soft(await failedPullsDuring(lab, 2, IMAGE, apply)).toEqual([]);
  };
  const statusFor = (login) =>
    lab.onHost(2, `curl -sk -o /dev/null -w '%{http_code}' ${login && `-u ${login}`} https://sea.hub:5000/v2/`);

  beforeAll(async () => {
    await lab.up(2);
    const installations = await earlierInstallation(lab);
    ({ today } = installations);
    await installations.earlier.json("apply", "-f", fileWith(), "--yes");
    await lab.useMaster(1);
  });
  afterAll(() => lab.down());
  inOrder();

  test("is named in the plan, and the next apply closes it with no failed pull", async () => {
    expect(await uploadStatuses(lab, 2, [1])).toContain("202");
    const printed = await lab.succeeds(today.slipway("plan", "-f", fileWith()));
    expect(printed).toMatch(/repair-replica .* it accepts uploads, and is closed/);
    const pruning = await today.slipway("registry", "prune", "--yes");
    expect([pruning.code, pruning.stderr]).toEqual([3, expect.stringContaining("accepts uploads")]);

    await applyUnderPulls();
    expect(await uploadStatuses(lab, 2, [1])).toEqual(["405"]);
    expect(await today.json("status")).toMatchObject({ drift: [] });
  });

  test("takes a push through Slipway", async () => {
    await pushImage(lab, 2, "team/tool:v1", "pushed", today);
    expect(await markOfImage(lab, 2, "team/tool:v1")).toBe("pushed");
  });

  test("gets a login, then another password, then none, with no failed pull; the nodes' login cannot write", async () => {
    await applyUnderPulls({ username: "ops", password: "first-password" });
    expect([await statusFor(""), await statusFor("ops:first-password")]).toEqual(["401", "200"]);
    expect(await uploadStatuses(lab, 2, [1])).toEqual(["405"]);

    await applyUnderPulls({ username: "ops", password: "second-password" });
    expect([await statusFor("ops:first-password"), await statusFor("ops:second-password")]).toEqual(["401", "200"]);
    expect(await today.json("status")).toMatchObject({ drift: [] });

    await applyUnderPulls();
    expect(await statusFor("")).toBe("200");
    expect(await lab.onHost(2, "cat /etc/containerd/certs.d/*/hosts.toml")).not.toContain("authorization");
  });

  test("still cannot move to another port", async () => {
    const { code, stderr } = await today.slipway("apply", "-f", fileWith({ port: 5001 }), "--yes");
    expect([code, stderr]).toEqual([3, expect.stringContaining("set spec.registry back")]);
  });
});
