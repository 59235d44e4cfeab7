import { execFileSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { parse } from "yaml";
import { inOrder } from "../support/in-order.js";
import { describeInLab, eventually, RealLab, SLIPWAY } from "../support/real-lab.js";
import { keepCalling, web } from "../support/workloads.js";

const KEY_FILE = "/etc/kubernetes/pki/slipway-encryption.yaml";
const PKI = "/etc/kubernetes/pki/etcd";
const HARDENED = { security: { profile: "hardened" } };
const LONG = { timeout: 30 * 60_000 };
const ROTATE = ["security", "rotate-key", "--yes"];

// Writes and reads Secrets through this master's own API server. Only a server that is stopping or starting may fail.
const USE_SECRETS = `
  pki=/etc/kubernetes/pki
  call() {
    curl -sm 10 -o /var/log/answer -w '%{http_code}' --cacert $pki/ca.crt --cert /var/log/admin.pem \\
      -H content-type:application/merge-patch+json "\${@:2}" "https://$1:6443/api/v1/namespaces/default/secrets$path"
    echo " $(grep -oE 'transformer|prefix|decrypt|decode' /var/log/answer | head -n 1)"
    : >/var/log/answer
  }
  awk '/client-(certificate|key)-data/ { print $2 | "base64 -d"; close("base64 -d") }' /etc/kubernetes/admin.conf >/var/log/admin.pem
  while sleep 1; do
    path=/busy-$HOSTNAME call $1 -X PATCH -d "{\\"stringData\\":{\\"at\\":\\"$(date +%s%N)\\"}}"
    path= call $1
  done >/var/log/secret-answers`;

/** What the tests see of a cluster's encryption, from the masters' own files and from etcd. */
function inspect(lab) {
  const keysOn = async (number) => {
    const [{ providers }] = parse(await lab.onHost(number, `cat ${KEY_FILE}`)).resources;
    return providers.flatMap(({ secretbox }) => secretbox?.keys ?? { name: "identity" });
  };
  return {
    keysOn,
    /** Returns the only key, which these masters must all have, and which every Secret in etcd must be under. */
    async expectOneKey(...numbers) {
      const [key] = await keysOn(numbers[0]);
      for (const number of numbers) {
        expect(await keysOn(number)).toEqual([key]);
        expect(await lab.onHost(number, `stat -c '%a %U' ${KEY_FILE}`)).toBe("600 root\n");
      }
      const range = JSON.stringify({ key: btoa("/registry/secrets/"), range_end: btoa("/registry/secrets0") });
      const login = `--cacert ${PKI}/ca.crt --cert ${PKI}/healthcheck-client.crt --key ${PKI}/healthcheck-client.key`;
      const answer = await lab.onHost(numbers[0], `curl -sS ${login} -d '${range}' https://127.0.0.1:2379/v3/kv/range`);
      const prefixes = JSON.parse(answer).kvs.map(({ value }) => atob(value).split(":").slice(0, 5).join(":"));
      expect([...new Set(prefixes)]).toEqual([`k8s:enc:secretbox:v1:${key.name}`]);
      return key;
    },
    async expectReadable(...numbers) {
      for (const number of numbers) {
        await lab.useMaster(number);
        expect(await lab.kubectl("get", "secret", "kept", "-o", "jsonpath={.data.word}")).toBe(btoa("CANARY-kept"));
      }
    },
    keepSecret: () =>
      lab.create({
        ...{ apiVersion: "v1", kind: "Secret", metadata: { name: "kept" } },
        ...{ immutable: true, stringData: { word: "CANARY-kept" } },
      }),
    filesWith: (number, text) =>
      lab.onHost(
        number,
        `grep -rlsF -D skip --exclude-dir={'*containerd',registry,bin,pods} -- '${text}' /etc /root /var/lib /var/log || true`,
      ),
    problems: async () => (await lab.json("status")).problems.map(({ code, host }) => `${code} ${host ?? ""}`.trim()),
    /** Returns what the command has printed. */
    async killAt(line, ...args) {
      const run = lab.daemon([...SLIPWAY, ...args]);
      await new Promise((resolve, reject) => {
        run.child.stderr.on("data", () => run.stderr.includes(line) && resolve(undefined));
        run.ended.then(() => reject(new Error(run.stderr)));
      });
      run.child.kill("SIGKILL");
      await run.ended;
      return run.stdout + run.stderr;
    },
    /** Returns a check that no API server has met a Secret that it could not read. */
    async keepUsingSecrets(...numbers) {
      for (const number of numbers) {
        await lab.kubectl("create", "secret", "generic", `busy-host${number}`);
        const start = `systemd-run -u use-secrets bash /var/log/use.sh ${lab.address(number)}`;
        await lab.onHost(number, `cat >/var/log/use.sh <<'END'\n${USE_SECRETS}\nEND\n${start}`);
      }
      return async () => {
        for (const number of numbers) {
          const answers = await lab.onHost(number, "systemctl stop use-secrets; sort -u /var/log/secret-answers");
          expect(answers).toMatch(/^200 $/m);
          expect(answers).not.toMatch(/[a-z]/);
        }
      };
    },
  };
}

describeInLab("a new hardened cluster", () => {
  let [lab, see, backup, first] = [];
  const spec = { ...HARDENED, snapshots: { every: "1y", keep: 2 } };
  beforeAll(async () => {
    lab = new RealLab();
    see = inspect(lab);
    backup = join(lab.home, "backup.tar.gz");
    await lab.up(2);
    await lab.json("apply", "-f", lab.fileOf([1], [2], spec), "--yes");
    await lab.useMaster(1);
    await see.keepSecret();
  });
  afterAll(() => lab.down());
  inOrder();

  test("encrypts from its first Secret, with a key that is in one file of the master", async () => {
    first = await see.expectOneKey(1);
    expect(await see.filesWith(1, "CANARY-kept")).toBe("");
    expect([await see.filesWith(1, first.secret), await see.filesWith(2, first.secret)]).toEqual([`${KEY_FILE}\n`, ""]);
    expect(await see.problems()).toEqual([]);
    expect(await lab.json("plan", "-f", lab.fileOf([1], [2], spec))).toMatchObject({ changes: [] });
  });

  test("a rotation leaves no copy of the old key, and shows neither key", LONG, async () => {
    const snapshots = "/var/lib/sealer/data/lab/snapshots/*.tar.gz";
    const snapshot =
      "systemctl start slipway-snapshot; while systemctl is-active -q slipway-snapshot; do sleep 1; done";
    const timed = await lab.onHost(1, `${snapshot}; base64 "$(ls ${snapshots} | tail -n 1)"`);
    writeFileSync(`${backup}.timed`, Buffer.from(timed, "base64"));

    const { code, stdout, stderr } = await lab.slipway(...ROTATE, "--verbose");
    expect(code, stderr).toBe(0);
    expect(stdout + stderr).toContain("away while the only master restarts");
    const second = await see.expectOneKey(1);
    expect(second.secret).not.toBe(first.secret);
    expect(await see.filesWith(1, first.secret)).toBe("");
    await see.expectReadable(1);

    const bundle = join(lab.home, "bundle.tar.gz");
    await lab.json("support-bundle", "--to", bundle);
    const shown = [
      ...[stdout, stderr, execFileSync("tar", ["-xzOf", bundle], { maxBuffer: 2 ** 28 })],
      ...[await lab.succeeds(lab.slipway("clusterfile")), await lab.succeeds(lab.slipway("audit"))],
    ].join();
    for (const { secret } of [first, second]) expect(shown.includes(secret)).toBe(false);
  });

  test("the only copy of the key is put back from a backup, by the manual's command", LONG, async () => {
    await lab.json("backup", "--unencrypted", "--to", backup);
    const text = await lab.onHost(1, `cat ${KEY_FILE}; rm ${KEY_FILE}`);
    expect(await see.problems()).toEqual(["ENCRYPTION_KEY_LOST"]);
    expect(await lab.slipway(...ROTATE)).toMatchObject({ code: 3 });
    const { files } = JSON.parse(execFileSync("tar", ["-xzOf", backup, "backup.json"])).controlPlane;
    expect(files[KEY_FILE]).toBe(text);
    writeFileSync(join(lab.home, "keys.yaml"), files[KEY_FILE], { mode: 0o600 });
    await lab.json("copy", join(lab.home, "keys.yaml"), KEY_FILE, "--roles", "master", "--yes");
    expect(await see.problems()).toEqual([]);
  });

  test("the scheduled snapshot from before the rotation restores", LONG, async () => {
    await lab.json("restore", "--from", `${backup}.timed`, "--yes");
    expect(await see.expectOneKey(1)).toEqual(first);
    await see.expectReadable(1);
  });

  test("delete leaves no key behind", LONG, async () => {
    await lab.json("delete", "--yes");
    await lab.expectAsBefore(1, 2);
  });
});

describeInLab("two masters and a worker", () => {
  let [lab, see, old] = [];
  const apply = (masters) => lab.json("apply", "-f", lab.fileOf(masters, [4], HARDENED), "--yes");
  beforeAll(async () => {
    lab = new RealLab();
    see = inspect(lab);
    await lab.up(4);
    await apply([1, 2]);
    await lab.useMaster(1);
    await see.keepSecret();
  });
  afterAll(() => lab.down());
  inOrder();

  test("a rotation that is killed twice fails no request, and leaves no Secret unreadable", LONG, async () => {
    old = await see.expectOneKey(1, 2);
    await lab.json("backup", "--unencrypted", "--to", join(lab.home, "backup.tar.gz"));
    await eventually(() => lab.create(...web()));
    await lab.kubectl("rollout", "status", "deployment/web", "--timeout=3m");
    const url = `http://${lab.address(4)}:30080`;
    await eventually(() => lab.onHost(1, `curl -fsm 2 ${url}`));
    const [expectNoFailedCall, expectAllRead] = [await keepCalling(lab, url), await see.keepUsingSecrets(1, 2)];

    await see.killAt(`${lab.address(2)} load-keys: started`, ...ROTATE);
    expect((await see.keysOn(2))[0]).toEqual(old);
    expect(await see.problems()).toContain("KEY_ROTATION_UNFINISHED");
    await see.killAt("switch-key: done", ...ROTATE);
    await lab.json(...ROTATE);

    expect((await see.expectOneKey(1, 2)).name).toMatch(/^key-2-/);
    await see.expectReadable(1, 2);
    await expectNoFailedCall();
    await expectAllRead();
    await lab.stopDaemons();
    await eventually(async () => expect(await see.problems()).toEqual([]));
  });

  test("the backup from before the rotation restores, with its own key", LONG, async () => {
    await lab.json("restore", "--from", join(lab.home, "backup.tar.gz"), "--yes");
    expect(await see.expectOneKey(1, 2)).toEqual(old);
    await see.expectReadable(1, 2);
  });

  test("status names a master that has lost the key, and apply gives it back", LONG, async () => {
    await lab.onHost(1, `rm ${KEY_FILE}`);
    expect(await see.problems()).toContain(`ENCRYPTION_KEYS_DIFFER ${lab.address(1)}`);
    await apply([1, 2]);
    await see.expectOneKey(1, 2);
    await see.expectReadable(1);
  });

  test("a rotation waits for a dead master, and its replacement gets both keys", LONG, async () => {
    await apply([1, 2, 3]);
    await see.killAt("share-keys: done", ...ROTATE);
    await lab.power("stop", 3);
    expect(await lab.slipway(...ROTATE)).toMatchObject({ code: 1, stderr: expect.stringContaining(lab.address(3)) });
    expect((await see.keysOn(1)).map(({ name }) => name.slice(0, 5))).toEqual(["key-1", "key-2"]);
    await lab.json("scale-down", "--masters", lab.address(3), "--yes");
    await lab.power("wipe", 3);
    await lab.json("scale-up", "--masters", lab.address(3), "--yes");
    expect(await see.keysOn(3)).toHaveLength(2);
    await lab.json(...ROTATE);
    expect((await see.expectOneKey(1, 2, 3)).name).toMatch(/^key-2-/);
    await see.expectReadable(1, 2, 3);
  });
});

describeInLab("a cluster that did not encrypt", () => {
  let [lab, see] = [];
  const fileOf = (profile) => lab.fileOf([1, 2], [], profile ? { security: { profile } } : {});
  beforeAll(async () => {
    lab = new RealLab();
    see = inspect(lab);
    await lab.up(2);
    await lab.json("apply", "-f", fileOf("none"), "--yes");
    await lab.useMaster(1);
    await see.keepSecret();
  });
  afterAll(() => lab.down());
  inOrder();

  test("gets encryption by one line, and no API server meets a Secret that it cannot read", LONG, async () => {
    expect(await lab.slipway(...ROTATE)).toMatchObject({ code: 3, stderr: expect.stringContaining("hardened") });
    const expectAllRead = await see.keepUsingSecrets(1, 2);
    await lab.json("apply", "-f", fileOf("hardened"), "--yes");
    await see.expectOneKey(1, 2);
    await see.expectReadable(1, 2);
    await expectAllRead();
    expect(await lab.json("plan", "-f", fileOf("hardened"))).toMatchObject({ changes: [] });
  });

  test(
    "keeps the key without that line and under `none`, whose rollout's backup outlasts a rotation",
    LONG,
    async () => {
      const key = await see.expectOneKey(1, 2);
      expect((await lab.json("plan", "-f", fileOf())).steps).toMatchObject([{ phase: "save-clusterfile" }]);
      await lab.json("apply", "-f", fileOf("none"), "--yes");
      expect(await see.expectOneKey(1, 2)).toEqual(key);
      await lab.json(...ROTATE);
      expect(await see.expectOneKey(1, 2)).not.toEqual(key);

      const print = "cat /dev/null $(ls -t /var/lib/sealer/data/lab/backups/*.tar.gz 2>/dev/null | head -n 1) | base64";
      const saved = (await lab.onHost(1, print)) || (await lab.onHost(2, print));
      const backup = join(lab.home, "pre-upgrade.tar.gz");
      writeFileSync(backup, Buffer.from(saved, "base64"));
      await lab.json("restore", "--from", backup, "--yes");
      expect(await see.expectOneKey(1, 2)).toEqual(key);
      await see.expectReadable(1, 2);
    },
  );
});
