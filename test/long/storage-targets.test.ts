import { join } from "node:path";
import { expect, test } from "vitest";
import { run } from "../service/cli/slipway-process.js";
import { dataJobs, reelect, useApiWithZones } from "../support/nebula/api-with-zones.js";
import { WITHIN_ZONES } from "../support/nebula/meta-model.js";
import { holdJob, release } from "../support/nebula/mishaps.js";
import { SET } from "../support/nebula/storaged.js";
import { describeInLab } from "../support/real-lab.js";

const quoted = (hosts) => hosts.map((host) => host.replace(/(.*):/, '"$1":'));

// The API server is real. metad and the controllers are stand-ins.
describeInLab("the targets to which storaged is scaled", () => {
  const { storagedOf } = useApiWithZones();

  test("without --balance no data moves; with it later it does, and then there is nothing to do", async () => {
    const storaged = await storagedOf(3);
    const { plan, id } = await storaged.scale(5);
    expect([dataJobs(storaged), storaged.metad.copiesOn(storaged.host(4))]).toEqual([[], 0]);
    expect(plan.warnings).toMatchObject([{ code: "SOURCE_MUST_FOLLOW" }]);
    const events = (await run(storaged.home, "audit", "--operation", id)).stdout
      .trim()
      .split("\n")
      .map((line) => JSON.parse(line).data);
    const subjects = events
      .filter(({ phase, outcome }) => phase === "storage-leaders" && outcome)
      .map(({ subject }) => subject.split(" ")[1]);
    expect(subjects).toEqual(["people", "città", "roads"]);
    // One job balances the leaders of every space.
    expect(storaged.metad.jobs).toHaveLength(1);
    await storaged.scale(5, "--balance");
    await storaged.expectBalanced(5);
    expect((await storaged.scale(5, "--balance")).plan).toMatchObject({ changes: [], steps: [] });
  });

  test("bad input, an old server, and hosts that are not the StatefulSet's are refused", async () => {
    const storaged = await storagedOf(3);
    const { metad, namespace } = storaged;
    expect(await storaged.refuses(2, 0)).toMatchObject({ code: "USAGE" });
    expect(await storaged.refuses(2, 4, "--metad", "a:b")).toMatchObject({ code: "INVALID_METAD" });
    expect(await storaged.refuses(2, 4, "--metad-ca", join(storaged.home, "kubeconfig"))).toMatchObject({
      code: "INVALID_TLS",
    });
    for (const [name, words] of [
      [SET, "is not NAMESPACE/NAME"],
      [`${namespace}/none`, "there is no StatefulSet"],
    ])
      expect(
        (await storaged.ends(storaged.start("storage", "scale", name, "--replicas", "4", "--json"), 2)).said,
      ).toContain(words);
    for (const version of ["2.6.2", "3.0.2", "2022.01.20-nightly"]) {
      metad.version = version;
      expect(await storaged.refuses(3, 4)).toMatchObject({ code: "METAD_TOO_OLD" });
    }
    metad.addHosts(["192.0.2.9:9779"]);
    for (const version of ["3.1.0-ent", "2024.05.17-nightly"]) {
      metad.version = version;
      expect(await storaged.refuses(3, 4)).toMatchObject({
        code: "STORAGE_HOSTS_DIFFER",
        message: expect.stringContaining("192.0.2.9"),
      });
    }
  });

  test("a target below a replica factor is refused, and so is a space of that kind that comes in mid-run", async () => {
    const storaged = await storagedOf(5);
    expect(await storaged.refuses(3, 2)).toMatchObject({
      code: "BELOW_REPLICA_FACTOR",
      message: expect.stringContaining("people"),
    });
    const [holding, running] = [holdJob(storaged), storaged.begin(3)];
    await holding;
    storaged.metad.createSpace("wide", 1, 5);
    release(storaged);
    expect((await storaged.ends(running, 1)).problems).toMatchObject([{ code: "BELOW_REPLICA_FACTOR" }]);
    expect([await storaged.replicas(), storaged.metad.hosts.size]).toEqual([5, 5]);
  });

  test("with explicit zones, none is emptied, the plan counts each one's hosts, and data stays within them", async () => {
    const storaged = await storagedOf(4, { zones: ["a", "a", "b", "c"] });
    const { metad } = storaged;
    expect(await storaged.refuses(3, 3)).toMatchObject({
      code: "ZONE_EMPTIED",
      message: expect.stringContaining("zone c"),
    });
    storaged.nodeOf = (ordinal) => (ordinal === 4 ? "node-b" : "node-c");
    await storaged.scale(6, "--balance");
    expect(storaged.hosts(4, 6).map((host) => [metad.hosts.get(host), metad.copiesOn(host) > 0])).toEqual([
      ["b", true],
      ["c", true],
    ]);
    expect((await storaged.scale(5)).plan.changes[0].detail).toContain("hosts left by zone: a: 2, b: 2, c: 1");
    expect([metad.losses, metad.hosts.size, new Set(dataJobs(storaged).map(({ type }) => type))]).toEqual([
      [],
      5,
      new Set([WITHIN_ZONES]),
    ]);
  });

  test.each(["pending", "missing"])(
    "leaving hosts whose pods are %s are named in every drain, and dropped",
    async (fate) => {
      const storaged = await storagedOf(5);
      const { metad } = storaged;
      for (const { name } of [...metad.spaces]) metad.dropSpace(name);
      for (const last of [3, 4]) {
        const zones = [...metad.hosts.values()];
        Object.assign(metad.createSpace(`on-${last}`, 8, 3, [...zones.slice(0, 3), zones[last]]), { zones });
      }
      await storaged.suffer({ 3: fate, 4: fate });
      reelect(storaged);
      await storaged.scale(3);
      expect(dataJobs(storaged).map(({ paras }) => paras)).toEqual(Array(2).fill(quoted(storaged.hosts(3, 5))));
      await storaged.expectBalanced(3);
    },
  );

  test("replicas that never start, or are Ready but not online, time out; going back drops their hosts", async () => {
    const storaged = await storagedOf(3);
    storaged.fates = { 3: "pending", 4: "offline" };
    const { code, output, next } = await storaged.fails(1, 5, "--balance", "--deadline", "storage-ready=3s");
    expect([code, ...output.split("\n")]).toEqual([
      "STORAGE_NOT_READY",
      `${SET}-3: it is not Ready: Pending`,
      `${SET}-4: it is Ready, but not online in the database`,
    ]);
    expect(next).toContain("--replicas 3");
    await storaged.scale(3);
    expect(dataJobs(storaged)).toEqual([]);
    await storaged.expectBalanced(3);
  });

  test("settling for fewer new replicas still balances those that came", async () => {
    const storaged = await storagedOf(3);
    storaged.fates = { 4: "pending" };
    await storaged.fails(1, 5, "--balance", "--deadline", "storage-ready=2s");
    await storaged.scale(4, "--balance");
    await storaged.expectBalanced(4);
  });
});
