import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { inOrder } from "../support/in-order.js";
import { LabStoraged, localVolume } from "../support/nebula/lab-storaged.js";
import { holdJob, release, testMishaps } from "../support/nebula/mishaps.js";
import { SET } from "../support/nebula/storaged.js";
import { describeInLab, RealLab } from "../support/real-lab.js";
import { budget, pod } from "../support/workloads.js";

describeInLab("storaged on a real cluster, with a stand-in for metad", () => {
  let [lab, storaged] = [];
  beforeAll(async () => {
    lab = new RealLab();
    storaged = new LabStoraged(lab);
    await lab.up(4);
    await lab.json("apply", "-f", lab.fileOf([1], [2, 3, 4]), "--yes");
    await lab.useMaster(1);
    await storaged.up(["host2", "host2", "host2", "host3", "host4"]);
  });
  afterAll(async () => {
    storaged.stop();
    await lab.down();
  });
  inOrder();

  const spentClaims = async () =>
    Object.entries(await storaged.claims()).flatMap(([name, isSpent]) => (isSpent ? name : []));
  const scaleDown = (number, ...flags) =>
    storaged.start("scale-down", "--nodes", lab.address(number), "--yes", "--json", ...flags);
  const detailsOf = ({ plan }, action) =>
    plan.changes.filter((each) => each.action === action).map(({ detail }) => detail);

  test("3 to 5 to 3 ends balanced, over SSH and then by a kubeconfig, with metad found from the workload", async () => {
    storaged.metad.leader = 2;
    await storaged.scale(5, "--balance");
    await storaged.expectBalanced(5);
    expect((await storaged.scale(5, "--balance")).plan.steps).toEqual([]);
    await storaged.scale(3, "--kubeconfig", join(lab.home, "kubeconfig"), "--cluster", "lab");
    await storaged.expectBalanced(3);
    expect(storaged.metad.stopped).toEqual(new Set(storaged.hosts(3, 5)));
    expect(await spentClaims()).toEqual(
      ["data", "log"].flatMap((name) => [3, 4].map((ordinal) => `${name}-${SET}-${ordinal}`)),
    );
    await lab.expectReadyNodes(1, 2, 3, 4);
  });

  testMishaps(async () => storaged);

  test("a host is not removed from under a replica that is not among the highest, whatever the flags", async () => {
    await storaged.scale(5, "--balance", "--metad", "graph-metad");
    const { said } = await storaged.ends(scaleDown(3, "--abandon-volumes"), 3);
    expect(said).toMatch(
      /the volume data-3 .* holds a replica of default.graph-storaged.*graph-storaged-4 would have to go too/s,
    );
    await storaged.expectBalanced(5);
  });

  test("a removal that is resumed finds a replica that has come since its plan", async () => {
    await storaged.scale(4);
    await lab.create(pod("pinned", { nodeName: "host4" }), budget("pinned", "pinned"));
    await lab.kubectl("wait", "--for=condition=Ready", "pod/pinned", "--timeout=3m");
    const { id } = await storaged.ends(scaleDown(4, "--drain-timeout", "2s"), 1);
    await lab.kubectl("delete", "pod/pinned", "pdb/pinned");
    await storaged.scale(5, "--balance", "--kubeconfig", join(lab.home, "kubeconfig"), "--cluster", "by-another-name");
    expect((await storaged.ends(storaged.start("op", "resume", id, "--json"), 1)).problems).toMatchObject([
      { code: "HOST_HOLDS_DATA", phase: "drain" },
    ]);
    await storaged.expectBalanced(5);
  });

  test("any other local volume needs the flag, and a replica's partitions move before its host is drained", async () => {
    const spec = {
      accessModes: ["ReadWriteOnce"],
      storageClassName: "local",
      resources: { requests: { storage: "1Mi" } },
    };
    await lab.create(
      localVolume("notes", "host4", { namespace: "default", name: "notes" }),
      { apiVersion: "v1", kind: "PersistentVolumeClaim", metadata: { name: "notes" }, spec },
      pod("wiki", { volumes: [{ name: "notes", persistentVolumeClaim: { claimName: "notes" } }] }),
    );
    await lab.kubectl("wait", "--for=condition=Ready", "pod/wiki", "--timeout=3m");
    const volume = "the volume notes (claim default/notes, pod wiki)";
    expect((await storaged.ends(scaleDown(4), 3)).said).toContain(`${volume} is on this host alone`);

    const [holding, running] = [
      holdJob(storaged),
      storaged.start("apply", "-f", lab.fileOf([1], [2, 3]), "--abandon-volumes", "--yes", "--json"),
    ];
    await holding;
    expect(await lab.versions()).toMatchObject({ host4: "v1.34.3" });
    release(storaged);
    const operation = await storaged.ends(running);
    expect(detailsOf(operation, "abandon-volume")).toEqual([expect.stringContaining(volume)]);
    expect(detailsOf(operation, "scale-storage")).toEqual([expect.stringContaining("from 5 to 4 replicas")]);
    await storaged.expectBalanced(4);
    await lab.expectReadyNodes(1, 2, 3);
  });

  test("the partitions of a dead host are copied from the others, unless it had the only copy", async () => {
    await lab.power("stop", 3);
    const { metad } = storaged;
    metad.online.delete(storaged.host(3));
    for (const part of metad.spaces.flatMap(({ parts }) => parts))
      part.leader = part.peers.find((peer) => metad.online.has(peer));
    const single = metad.createSpace("single", 1, 1);
    single.parts[0].peers = [storaged.host(3)];
    expect((await storaged.ends(scaleDown(3), 3)).said).toMatch(/have no copy that is online.*--abandon-volumes/s);
    for (const { name } of metad.spaces.filter(({ replicaFactor }) => replicaFactor === 1)) metad.dropSpace(name);
    await storaged.ends(scaleDown(3));
    await lab.expectReadyNodes(1, 2);
    await lab.kubectl("wait", "--for=delete", `pod/${SET}-3`, "--timeout=3m");
    await storaged.expectBalanced(3);
  });

  test("marked claims are deleted once that is asked for, and their volumes are retained", async () => {
    await storaged.scale(3, "--delete-claims");
    expect([await spentClaims(), Object.keys(await storaged.claims()).length]).toEqual([[], 6]);
    expect((await storaged.get("/api/v1/persistentvolumes/data-4")).spec.persistentVolumeReclaimPolicy).toBe("Retain");
  });
});
