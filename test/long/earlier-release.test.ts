import { mkdtempSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import {
  describeWithEarlierRelease,
  earlierInstallation,
  type Installation,
  installationIn,
} from "../support/earlier-release.js";
import { inOrder } from "../support/in-order.js";
import { eventually, hook, RealLab } from "../support/real-lab.js";

describeWithEarlierRelease("what the earlier release left behind, on real hosts", () => {
  let lab: RealLab;
  let earlier: Installation;
  let today: Installation;
  let restored: Installation;
  let interrupted: string;

  const path = (name: string) => join(lab.home, name);
  const stateFlags = (flag: string) => [flag, path("saved.state"), "--passphrase-file", path("passphrase")];
  const logging = (name: string, phase: string, more = "") => hook(name, phase, `echo ${name} >>/var/log/hooks${more}`);
  const hooksRunOn = async (number: number) => (await lab.onHost(number, "cat /var/log/hooks")).trimEnd().split("\n");
  const secrets = async () => (await lab.kubectl("get", "secrets", "-o", "name")).trimEnd().split("\n");

  // The hooks of a phase run in order of name, so `added` moves the others back.
  const ADDED = logging("added", "pre-init-host");
  const HOOKS = [
    logging("first", "pre-init-host"),
    logging("held", "pre-init-host", "; while [ -e /run/hold ]; do sleep 0.2; done"),
    logging("joined", "post-init-host"),
  ];

  beforeAll(async () => {
    lab = new RealLab("debian12");
    await lab.up(3);
    ({ earlier, today } = await earlierInstallation(lab));
    restored = installationIn(lab, mkdtempSync(path("restored-")));

    await earlier.json("apply", "-f", lab.fileOf([1], [], {}, ...HOOKS), "--yes");
    await lab.useMaster(1);
    await lab.kubectl("create", "secret", "generic", "before", "--from-literal=word=kept");
    await earlier.json("backup", "--to", path("backup.tar.gz"));
    await lab.kubectl("create", "secret", "generic", "after", "--from-literal=word=dropped");
    await earlier.json("image", "save", lab.image, "--to", path("image.tar"));

    await lab.onHost(2, "touch /run/hold");
    const killed = lab.daemon([...earlier.argv, "scale-up", "--nodes", lab.address(2), "--yes"]);
    await eventually(async () => expect(await hooksRunOn(2)).toEqual(["first", "held"]));
    await lab.stopDaemons();
    [, interrupted] = /Operation (\w+)/.exec(killed.stderr);
    await lab.onHost(2, "rm /run/hold");

    writeFileSync(path("passphrase"), "a passphrase for the saved state");
    await earlier.json("state", "save", ...stateFlags("--to"));
  });
  afterAll(() => lab.down());
  inOrder();

  test("its saved state and its image open in an empty home", async () => {
    await restored.json("state", "restore", ...stateFlags("--from"));
    await restored.json("image", "load", path("image.tar"));
    expect(await restored.json("op", "show", interrupted)).toMatchObject({ id: interrupted, interrupted: true });
    expect(await restored.json("status")).toMatchObject({ installed: true, image: lab.image });
  });

  test("its interrupted scale-up is resumed, and no hook that had started runs again", async () => {
    expect(await today.json("op", "resume", interrupted)).toMatchObject({ id: interrupted, state: "succeeded" });
    await lab.expectReadyNodes(1, 2);
    expect(await hooksRunOn(2)).toEqual(["first", "held", "joined"]);
  });

  test("its cluster gains a master and loses it again", async () => {
    await today.json("apply", "-f", lab.fileOf([1, 3], [2], {}, ...HOOKS), "--yes");
    await lab.expectEtcdMembers(1, 3);
    await lab.expectPodNetwork(3);
    expect(await today.json("status")).toMatchObject({ problems: [], drift: [] });
    await today.json("scale-down", "--masters", lab.address(3), "--yes");
    await lab.expectEtcdMembers(1);
    await lab.expectAsBefore(3);
  });

  test("its backup is restored", async () => {
    const file = lab.fileOf([1], [2], {}, ADDED, ...HOOKS);
    await today.json("restore", "--from", path("backup.tar.gz"), "-f", file, "--yes");
    await lab.useMaster(1);
    expect(await secrets()).toEqual(["secret/before"]);
    await eventually(() => lab.expectReadyNodes(1, 2));
  });

  test("a hook that it had finished has not run again, though the restore's file has another before it", async () => {
    expect(await hooksRunOn(1)).toEqual(["first", "held", "joined", "added"]);
  });

  test("its cluster is deleted from the saved state, and the hosts are as they were", async () => {
    await restored.json("delete", "--yes");
    await lab.expectAsBefore(1, 2, 3);
  });
});
