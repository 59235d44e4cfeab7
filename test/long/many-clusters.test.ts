import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { stringify } from "yaml";
import { inOrder } from "../support/in-order.js";
import { describeInLab, hook, RealLab, SLIPWAY } from "../support/real-lab.js";
import { writeFiles } from "../support/write-files.js";

const [STAGING, HARBOUR] = [1, 2];
const SLOW = { timeout: 30 * 60_000 };
const resultsOf = ({ stdout }) => JSON.parse(stdout).clusters?.map(({ name, state }) => `${name} ${state}`);

describeInLab("two clusters of one host each, from one folder", () => {
  let [lab, folder, newer, before] = [];
  const writeBase = (image) => {
    const ssh = { user: lab.ssh.user, passwd: lab.ssh.passwd };
    const base = [{ kind: "Cluster", spec: { image, ssh } }, hook("hold", "upgrade-host", "test ! -e /etc/hold")];
    writeFiles(folder, { "shared/base.yaml": base.map((document) => stringify(document)).join("---\n") });
  };
  const upgrade = () => ["upgrade", "-f", folder, "--canary", "staging", "--yes", "--json"];
  const versionsOf = async (number) => {
    await lab.useMaster(number);
    const { serverVersion } = JSON.parse(await lab.kubectl("version", "-o", "json"));
    return [serverVersion.gitVersion, ...Object.values(await lab.versions())];
  };
  /** It changes with any operation, any new file of an image or a backup, and a restart of the kubelet. */
  const stateOfHarbour = async () => ({
    versions: await versionsOf(HARBOUR),
    operations: (await lab.json("op", "list")).filter(({ cluster }) => cluster === "harbour").map(({ id }) => id),
    onHost: await lab.onHost(
      HARBOUR,
      "pgrep -x kubelet; find /var/lib/sealer/data/harbour /etc/kubernetes -maxdepth 3 -type f -printf '%p %T@\\n' | sort",
    ),
  });
  const expectStop = async (ended, state, code) => {
    expect(resultsOf(ended), ended.stderr.slice(-8000)).toEqual([`staging ${state}`, "harbour not-started"]);
    expect(ended.code).toBe(1);
    expect(JSON.stringify(JSON.parse(ended.stdout).clusters[0].problems)).toContain(code);
    expect(await stateOfHarbour()).toEqual(before);
  };

  beforeAll(async () => {
    lab = new RealLab();
    await lab.up(2, ["--kubernetes", "1.33.4"]);
    newer = (await lab.outsideJson("lab", "image")).image;
    folder = join(lab.home, "clusters");
    writeBase(lab.image);
    for (const [name, number] of Object.entries({ staging: STAGING, harbour: HARBOUR })) {
      const spec = { extends: "shared/base.yaml", hosts: [{ ips: [lab.address(number)], roles: ["master", "node"] }] };
      writeFiles(folder, { [`${name}.yaml`]: stringify({ kind: "Cluster", metadata: { name }, spec }) });
    }
  });
  afterAll(() => lab.down());
  inOrder();

  test("the digest of the folder's plans installs both", SLOW, async () => {
    const { digest } = await lab.json("plan", "-f", folder);
    const { clusters } = await lab.json("apply", "-f", folder, "--plan-digest", digest);
    expect(clusters.map(({ state }) => state)).toEqual(["changed", "changed"]);
    before = await stateOfHarbour();
    expect(before.versions).toEqual(["v1.33.4", "v1.33.4"]);
  });

  test("an upgrade that fails on the canary leaves the other cluster untouched", SLOW, async () => {
    writeBase(newer);
    await lab.onHost(STAGING, "touch /etc/hold");
    await expectStop(await lab.slipway(...upgrade()), "failed", "upgrade-host");
  });

  test(
    "so does a canary that is upgraded and then fails its checks, also when it has nothing left to do",
    SLOW,
    async () => {
      await lab.onHost(STAGING, "rm /etc/hold");
      const run = lab.daemon([...SLIPWAY, ...upgrade(), "--soak", "45s"]);
      await new Promise((resolve, reject) => {
        run.child.stderr.on("data", () => run.stderr.includes("before checking again") && resolve(undefined));
        run.ended.then(() => reject(new Error(run.stderr.slice(-8000))));
      });
      await lab.onHost(STAGING, "echo 0 >/proc/sys/net/ipv4/ip_forward");
      const [code] = await run.ended;
      await expectStop({ ...run, code }, "failed-checks", "FORWARDING_OFF");
      expect(await versionsOf(STAGING)).toEqual(["v1.34.3", "v1.34.3"]);
      await expectStop(await lab.slipway(...upgrade()), "failed-checks", "FORWARDING_OFF");
    },
  );

  test("once the canary is well, the same command upgrades the other cluster", SLOW, async () => {
    await lab.onHost(STAGING, "echo 1 >/proc/sys/net/ipv4/ip_forward");
    const stdout = await lab.succeeds(lab.slipway(...upgrade()));
    expect(resultsOf({ stdout })).toEqual(["staging unchanged", "harbour changed"]);
    expect(await versionsOf(HARBOUR)).toEqual(["v1.34.3", "v1.34.3"]);
  });
});
