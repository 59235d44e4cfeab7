import { mkdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test, vi } from "vitest";
import { processesOf } from "../service/cli/slipway-process.js";
import { inOrder } from "../support/in-order.js";
import { realAge } from "../support/real-age.js";
import { describeInLab, eventually, RealLab, SLIPWAY } from "../support/real-lab.js";
import { ACCESS_KEY, realS3 } from "../support/real-s3.js";

const PLACE = "s3://offsite/clusters";

/** The schedule's shortest interval is a minute, and each look starts a process. */
const withinSomeBackups = (check) => vi.waitFor(check, { timeout: 360_000, interval: 3_000 });

describeInLab("off-site backups, from real hosts to MinIO", () => {
  let lab: RealLab;
  let s3: Awaited<ReturnType<typeof realS3>>;
  let age: Awaited<ReturnType<typeof realAge>>;
  let home: string;
  let file: string;
  let beforeOutage: string[];

  // The server has a home of its own, since the lab's hosts live in the lab's.
  const inHome = (...args) => ["env", `SLIPWAY_HOME=${home}`, ...SLIPWAY, ...args];
  const json = async (...args) => JSON.parse(await lab.succeeds(lab.inside(...inHome(...args, "--json"))));
  const events = async (name) => (await json("audit")).filter(({ type }) => type === `io.slipway.${name}`);
  const codesIn = async (name) => (await events(name)).map(({ data }) => data.problems[0].code);
  const goodBackups = () => s3.objectsIn("offsite").flatMap((url) => /^(.*)\.sha256$/.exec(url)?.[1] ?? []);
  const createSecret = (name) => lab.kubectl("create", "secret", "generic", name, `--from-literal=word=${name}`);

  beforeAll(async () => {
    lab = new RealLab();
    // The CLI would prefer an endpoint that this machine's variables name.
    Object.assign(lab.env, { AWS_ENDPOINT_URL: "", AWS_ENDPOINT_URL_S3: "" });
    await lab.up(2);
    const storage = join(lab.home, "storage");
    home = join(lab.home, "server");
    for (const each of [storage, home]) mkdirSync(each, { mode: 0o700 });
    age = await realAge(lab.home);
    s3 = await realS3(storage, { wrapper: [...SLIPWAY, "lab", "run", "--"], env: lab.env });
    await s3.createBucket("offsite");
    Object.assign(lab.env, { BACKUP_KEY_ID: ACCESS_KEY.accessKeyId, BACKUP_SECRET: ACCESS_KEY.secretAccessKey });
    const backups = {
      ...{ to: PLACE, every: "1m", keep: 2, recipients: [age.recipient] },
      ...{ endpoint: s3.endpoint, caFile: s3.ca.certFile },
      ...{ accessKeyIdEnv: "BACKUP_KEY_ID", secretAccessKeyEnv: "BACKUP_SECRET" },
    };
    file = lab.fileOf([1], [2], { backups });
    await lab.succeeds(lab.inside(...inHome("lab", "image")));
  });
  afterAll(async () => {
    await s3?.stop();
    await lab.down();
  });
  inOrder();

  test("a server sends a backup of the new cluster, with no command typed", async () => {
    await json("apply", "-f", file, "--yes");
    await lab.useMaster(1);
    await createSecret("before-outage");
    await lab.daemon(inHome("serve", "all", "--check-every", "30s")).prints('"msg":"ready"');
    await withinSomeBackups(async () => expect(await events("backup-sent")).not.toEqual([]));
    const verified = await json("backup", "verify", PLACE, "--identity", age.identity);
    expect(verified).toMatchObject({ cluster: "lab", files: expect.arrayContaining(["/etc/kubernetes/pki/ca.key"]) });
    const found = await lab.onHost(1, `grep -rlF '${ACCESS_KEY.secretAccessKey}' /etc /var/lib/slipway || true`);
    expect(found).toBe("");
  });

  test("while the storage is down, the failed backup is reported, and the earlier ones stay", async () => {
    await s3.stop();
    beforeOutage = goodBackups();
    await createSecret("during-outage");
    await withinSomeBackups(async () => expect(await codesIn("problem-appeared")).toContain("BACKUP_FAILED"));
    expect(await codesIn("backup-failed")).toContain("BUCKET_UNREACHABLE");
    const { problems } = JSON.parse((await lab.inside(...inHome("status", "--json"))).stdout);
    expect(problems).toContainEqual(
      expect.objectContaining({ code: "BACKUP_FAILED", message: expect.stringContaining(s3.endpoint) }),
    );
    expect([beforeOutage.length > 0, goodBackups()]).toEqual([true, beforeOutage]);
  });

  test("once it is back, backups go on, the problem clears, and only then are the earlier ones pruned", async () => {
    await s3.start();
    await withinSomeBackups(async () => expect(await codesIn("problem-cleared")).toContain("BACKUP_FAILED"));
    await withinSomeBackups(() => expect(goodBackups().filter((url) => beforeOutage.includes(url))).toEqual([]));
    expect(goodBackups().length).toBeGreaterThanOrEqual(2);
  });

  test("with the master and Slipway's home wiped, the cluster is restored from the bucket", async () => {
    await lab.stopDaemons();
    await eventually(() => expect(processesOf(home)).toEqual([]));
    rmSync(home, { recursive: true });
    await lab.power("wipe", 1);

    const newcomer = await lab.newcomer();
    const listed = await newcomer.json("backup", "list", "-f", file);
    const left = goodBackups();
    expect(listed.flatMap(({ url, checked }) => (checked ? url : [])).toReversed()).toEqual(left);
    await newcomer.json("restore", "--from", PLACE, "--identity", age.identity, "-f", file, "--yes");
    await lab.useMaster(1);
    for (const name of ["before-outage", "during-outage"])
      expect(await lab.kubectl("get", "secret", name, "-o", "jsonpath={.data.word}")).toBe(btoa(name));
    await lab.expectReadyNodes(1, 2);
    await lab.expectPodNetwork(2);

    // The new home begins a series of its own, and so deletes none of the backups that it was restored from.
    const sent = await newcomer.json("backup");
    expect(sent).toMatchObject({ clusterId: listed[0].clusterId, deleted: [] });
    expect([sent.series === listed[0].series, goodBackups()]).toEqual([false, [...left, sent.url]]);
    await eventually(async () => expect(await newcomer.json("status")).toMatchObject({ problems: [], drift: [] }));
  });
});
