import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { describeWithEarlierRelease, earlierInstallation, type Installation } from "../support/earlier-release.js";
import { inOrder } from "../support/in-order.js";
import { realAge } from "../support/real-age.js";
import { eventually, RealLab } from "../support/real-lab.js";

const FOLDER = "/var/backups/etcd";
const ENCRYPTION = "/srv/keys/encryption.yaml";

describeWithEarlierRelease("a timer that the earlier release set in a folder of the user's", () => {
  let lab: RealLab;
  let today: Installation;
  let age: Awaited<ReturnType<typeof realAge>>;

  const apiServer = {
    extraArgs: { "encryption-provider-config": "/keys/encryption.yaml" },
    extraVolumes: [{ name: "keys", hostPath: "/srv/keys", mountPath: "/keys" }],
  };
  const fileOf = (more = {}) =>
    lab.fileOf(
      [1],
      [],
      { snapshots: { every: "1y", keep: 1, folder: FOLDER, ...more } },
      { kind: "ClusterConfiguration", apiServer },
    );
  function putKey(word) {
    const keys = [{ name: "k1", secret: btoa(word.padEnd(32, "!")) }];
    const resources = [{ resources: ["secrets"], providers: [{ aescbc: { keys } }] }];
    const config = { apiVersion: "apiserver.config.k8s.io/v1", kind: "EncryptionConfiguration", resources };
    return lab.onHost(1, `install -D /dev/stdin ${ENCRYPTION} <<<'${JSON.stringify(config)}'`);
  }
  const problems = async () => JSON.parse((await today.slipway("status", "--json")).stdout).problems.map((p) => p.code);

  /** Waits until the folder holds one snapshot, of this name, and copies it to this machine. */
  async function fetchOnly(pattern) {
    await eventually(async () => expect(await lab.onHost(1, `ls -A ${FOLDER} || true`)).toMatch(pattern));
    const file = join(lab.home, "snapshot");
    writeFileSync(file, Buffer.from(await lab.onHost(1, `base64 ${FOLDER}/*`), "base64"));
    return file;
  }

  beforeAll(async () => {
    lab = new RealLab("debian12");
    await lab.up(1);
    age = await realAge(lab.home);
    const installations = await earlierInstallation(lab);
    today = installations.today;
    await putKey("first");
    await installations.earlier.json("apply", "-f", fileOf(), "--yes");
    await lab.useMaster(1);
    await lab.kubectl("create", "secret", "generic", "before", "--from-literal=word=kept");
  });
  afterAll(() => lab.down());
  inOrder();

  test("it goes on, status reports it, and verify says that its file lacks the key", async () => {
    const verified = await today.slipway("backup", "verify", await fetchOnly(/^lab@host1@\w+\.tar\.gz\n$/));
    expect(verified).toMatchObject({ code: 2, stderr: expect.stringContaining(ENCRYPTION) });
    expect(await problems()).toContain("SNAPSHOTS_UNENCRYPTED");
    expect((await today.slipway("plan", "-f", fileOf({ folder: "/srv/elsewhere" }))).code).toBe(2);
  });

  test("the same file still applies, and the new script rotates the earlier release's files", async () => {
    await today.json("apply", "-f", fileOf(), "--yes");
    const file = await fetchOnly(/^lab@host1@\w+@[\w-]+\.tar\.gz\n$/);
    expect((await today.json("backup", "verify", file)).files).toContain(ENCRYPTION);
    expect(await problems()).toEqual(["SNAPSHOTS_UNENCRYPTED"]);
  });

  test("recipients encrypt it on the earlier image, and cannot be taken away without a word", async () => {
    await today.json("apply", "-f", fileOf({ recipients: [age.recipient] }), "--yes");
    await fetchOnly(/^lab@host1@\w+@[\w-]+\.tar\.gz\.age\n$/);
    expect(await problems()).toEqual([]);
    expect((await today.slipway("plan", "-f", fileOf())).code).toBe(2);
  });

  test("its snapshot restores a master whose encryption configuration has lost the key", async () => {
    await putKey("second");
    await today.json("restore", "--from", join(lab.home, "snapshot"), "--identity", age.identity, "--yes");
    await lab.useMaster(1);
    expect(await lab.kubectl("get", "secret", "before", "-o", "jsonpath={.data.word}")).toBe(btoa("kept"));
    expect(await lab.onHost(1, `cat /var/lib/slipway-edited/*${ENCRYPTION}`)).toContain(btoa("second".padEnd(32, "!")));
  });
});
