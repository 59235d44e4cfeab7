import { X509Certificate } from "node:crypto";
import { mkdirSync, readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { parse } from "yaml";
import { inOrder } from "../support/in-order.js";
import { SHUT_OUT_SLIPWAY } from "../support/lock-down.js";
import { describeInLab, eventually, hook, RealLab, SLIPWAY } from "../support/real-lab.js";
import { keepCalling, web } from "../support/workloads.js";
import { writeFiles } from "../support/write-files.js";

const FIRST = [1, 2, 3, 4, 5];
const MEMBERS = [...FIRST, 6];
const [DB_PASSWORD, HOOK_TOKEN, NEW_PASSWORD] = ["marked-db-password", "marked-hook-token", "marked-new-login"];

// host6 joins later and carries no pod: it stands in for a load balancer. host7 is the bastion.
describeInLab("living with three masters and their workers", () => {
  let lab: RealLab;
  beforeAll(async () => {
    lab = new RealLab();
    await lab.up(7);
    await lab.json("apply", "-f", fileOf(), "--yes");
    await lab.useMaster(1);
    await eventually(() => lab.create(...web()));
    await lab.kubectl("rollout", "status", "deployment/web", "--timeout=3m");
  });
  afterAll(() => lab.down());
  inOrder();

  const login = () => ({ user: "root", passwd: lab.ssh.passwd });
  const fileOf = (ssh = login()) =>
    lab.fileOf(
      [1, 2, 3],
      [4, 5],
      {
        ssh,
        env: [`DB_PASSWORD=${DB_PASSWORD}`, "Rack=4"],
        snapshots: { every: "1m", keep: 2, folder: "/srv/etcd's", unencrypted: true },
      },
      hook("enrol", "post-init-host", `logger -t kubelet "$DB_PASSWORD"; : --token ${HOOK_TOKEN}`),
      { kind: "Config", spec: { path: "etc/rack.tmpl", data: "{{ .Rack }}" } },
      { kind: "KubeletConfiguration", maxPods: 77 },
    );
  const onAll = (numbers, script) => Promise.all(numbers.map((number) => lab.onHost(number, script)));
  const kubectl = (...args) => [lab.tools.kubectl, "--cache-dir", join(lab.home, "kubectl"), ...args];

  test("a kubeconfig is the caller's own, expires, spares other contexts, and can be revoked", async () => {
    const file = join(lab.home, "mine");
    const theirs =
      "# mine\nkind: Config\ncurrent-context: work\ncontexts:\n- name: slipway-lab\n  context: {cluster: work, user: me}\n";
    writeFileSync(file, theirs);
    const { context } = await lab.json("kubeconfig", "--ttl", "1h", "--endpoint", lab.address(2), "--to", file);
    const config = parse(readFileSync(file, "utf8"));
    expect(config).toMatchObject({
      "current-context": "work",
      contexts: [parse(theirs).contexts[0], { name: context }],
      clusters: [{ cluster: { server: `https://${lab.address(2)}:6443` } }],
    });
    const { validTo } = new X509Certificate(atob(config.users[0].user["client-certificate-data"]));
    expect((Date.parse(validTo) - Date.now()) / 60_000).toBeCloseTo(60, -1);
    const asCaller = (...args) => lab.inside(...kubectl("--kubeconfig", file, "--context", context, ...args));
    expect(await lab.succeeds(asCaller("auth", "whoami"))).toMatch(/Username +slipway:/);
    expect(await lab.succeeds(asCaller("get", "nodes"))).toContain("host5");

    const [binding] = /\S+slipway-caller-\w+/.exec(await lab.kubectl("get", "clusterrolebindings", "-o", "name"));
    await lab.kubectl("delete", binding);
    await lab.json("kubeconfig");
    await eventually(async () => expect((await asCaller("get", "nodes")).stderr).toContain("Forbidden"));
    for (const listed of await onAll([1, 2, 3], "HOME=/root kubectl get nodes")) expect(listed).toContain("host5");
  });

  test("with only the bastion's SSH port open, get, logs and exec go through the proxy", async () => {
    const allowSsh = "iptables -A INPUT -s 198.18.0.1 -p tcp --dport 22 -j ACCEPT";
    const [{ metadata }] = await lab.pods("-l", "app=web");
    await lab.onHost(7, `${allowSsh}; ${SHUT_OUT_SLIPWAY}`);
    await onAll(FIRST, SHUT_OUT_SLIPWAY);
    const file = fileOf({ ...login(), bastion: { host: `root@${lab.address(7)}`, pk: lab.ssh.pk } });
    const direct = kubectl("--kubeconfig", join(lab.home, "kubeconfig"), "--request-timeout=1s", "get", "--raw", "/");
    expect((await lab.inside(...direct)).code).toBe(1);

    const proxy = lab.daemon([...SLIPWAY, "proxy", "-f", file, "--json"]);
    await proxy.prints("expiresAt");
    const { kubeconfig } = JSON.parse(proxy.stdout);
    const through = (...args) => lab.succeeds(lab.inside(...kubectl("--kubeconfig", kubeconfig, ...args)));
    expect(await through("get", "nodes")).toContain("host5");
    const large = "echo said >/proc/1/fd/1; head -c 5000000 /dev/zero | tr '\\0' x";
    expect((await through("exec", metadata.name, "--", "sh", "-c", large)).length).toBe(5_000_000);
    expect(await through("logs", metadata.name)).toBe("said\n");
    await lab.stopDaemons();
    const failing = kubectl("exec", metadata.name, "--", "sh", "-c", "exit 7");
    expect((await lab.slipway("proxy", "-f", file, "--", ...failing)).code).toBe(7);
    await onAll(FIRST, SHUT_OUT_SLIPWAY.replace("-A", "-D"));
  });

  test("exec shows each host's output and any failure, and copy places files", async () => {
    const script = 'uname -n; [ "$HOSTNAME" != host5 ] || { echo broken >&2; exit 9; }';
    const { code, stdout, stderr } = await lab.slipway("exec", "--roles", "node", "--", script);
    expect([code, stdout.trim().split("\n").sort()]).toEqual([1, [4, 5].map((n) => `${lab.address(n)}: host${n}`)]);
    expect(stderr).toContain(`${lab.address(5)}: broken\n${lab.address(5)}: (exit code 9)`);
    const awkward = `it's $(a) "b" *`;
    const { hosts } = JSON.parse(
      (await lab.slipway("exec", "--json", "--hosts", lab.address(1), "--", "printf", "%s", awkward)).stdout,
    );
    expect(hosts).toMatchObject([{ address: lab.address(1), exitCode: 0, stdout: awkward }]);
    expect((await lab.slipway("exec", "--timeout", "1s", "--hosts", lab.address(1), "--", "sleep 4321")).code).toBe(1);
    await eventually(async () => expect(await lab.onHost(1, "pgrep -xf 'sleep 4321' || true")).toBe(""));

    const source = writeFiles(join(lab.home, "site"), { motd: "hello", "deep/er": "down" });
    await lab.onHost(2, "install -m 640 -o nobody /dev/null /srv/motd");
    await lab.json("copy", join(source, "motd"), "/srv/", "--roles", "master", "--yes");
    await lab.json("copy", source, "/srv/my site", "--hosts", lab.address(4), "--yes");
    expect(await onAll(FIRST, "cat /srv/motd '/srv/my site/deep/er' 2>/dev/null || true")).toEqual([
      ...["hello", "hello", "hello", "down", ""],
    ]);
    expect(await lab.onHost(2, "stat -c '%a %U' /srv/motd")).toBe("640 nobody\n");
    const types = (await lab.json("audit")).map(({ type }) => type.replace("io.slipway.", ""));
    expect(types).toEqual(expect.arrayContaining(["kubeconfig-read", "proxy-opened", "exec-started", "exec-ended"]));
  });

  test("after a scale-up, the exported Clusterfile and credentials plan nothing from an empty home", async () => {
    await lab.json("scale-up", "--nodes", lab.address(6), "--env", "Rack=5", "--yes");
    await lab.kubectl("taint", "node", "host6", "entry=1:NoSchedule");
    const newcomer = await lab.newcomer();
    const exported = await lab.succeeds(lab.slipway("clusterfile"));
    const bare = lab.fileOf([2], []);
    expect(await lab.succeeds(newcomer.slipway("clusterfile", "-f", bare))).toBe(exported);
    for (const secret of [DB_PASSWORD, HOOK_TOKEN, lab.ssh.passwd]) expect(exported).not.toContain(secret);

    const file = join(lab.home, "exported");
    writeFileSync(file, exported.replace("  ssh:\n", `  ssh:\n    pk: ${lab.ssh.pk}\n`));
    expect(await newcomer.slipway("plan", "-f", file)).toMatchObject({
      code: 2,
      stderr: expect.stringContaining("ENV_DB_PASSWORD"),
    });
    Object.assign(lab.env, { ENV_DB_PASSWORD: DB_PASSWORD, HOOK_ENROL: HOOK_TOKEN });
    expect(await newcomer.json("plan", "-f", file)).toMatchObject({ changes: [], steps: [] });
  });

  test("maintain --reboot loses no request and runs its command once on each host, though it is killed twice", {
    timeout: 30 * 60_000,
  }, async () => {
    const url = `http://${lab.address(6)}:30080`;
    await eventually(() => lab.succeeds(lab.inside("curl", "-fsm", "2", url)));
    const expectNoFailedCall = await keepCalling(lab, url);
    await onAll(MEMBERS, "touch /run/not-rebooted");
    const command = "echo ran >>/var/log/patched; sleep 5";
    const maintain = [
      "maintain",
      "--reboot",
      "--hosts",
      lab.addresses(...FIRST).join(),
      "--yes",
      "--json",
      "--",
      command,
    ];
    const killWhen = async (isDue) => {
      const run = lab.daemon([...SLIPWAY, ...maintain]);
      const failure = run.ended.then(() => Promise.reject(new Error(run.stderr)));
      await Promise.race([failure, expect.poll(() => isDue(run), { timeout: 900_000, interval: 300 }).toBe(true)]);
      run.child.kill("SIGKILL");
      await run.ended;
    };
    await killWhen(async ({ stderr }) => {
      if (!stderr.includes(`${lab.address(2)} maintain: started`)) return false;
      return (await lab.onHost(2, "cat /var/log/patched || true")) !== "";
    });
    await killWhen(({ stderr }) => stderr.includes(`${lab.address(4)} reboot: started`));
    await lab.succeeds(lab.slipway(...maintain));

    await expectNoFailedCall();
    await lab.stopDaemons();
    expect(await onAll(MEMBERS, "cat /var/log/patched; ls /run/not-rebooted; true")).toEqual([
      ...FIRST.map(() => "ran\n"),
      "/run/not-rebooted\n",
    ]);
    await lab.expectReadyNodes(...MEMBERS);
    await lab.expectEtcdMembers(1, 2, 3);
    expect(JSON.stringify(await lab.nodes())).not.toMatch(/unschedulable|slipway.io.maintenance/);
  });

  test("maintain stops at a host that stays away, and resumes with a new login", async () => {
    const command = "echo again >>/var/log/patched; [ $HOSTNAME != host4 ] || systemctl stop kubelet";
    const flags = ["--roles", "node", "--deadline", "maintenance-gate=15s", "--yes", "--json"];
    const { code, stdout } = await lab.slipway("maintain", ...flags, "--", command);
    expect([code, await onAll([4, 5, 6], "grep -c again /var/log/patched || true")]).toEqual([1, ["1\n", "0\n", ""]]);
    expect((await lab.versions()).host4).toContain("cordoned");

    await lab.onHost(4, "systemctl start kubelet");
    expect((await lab.slipway("set-login", "--passwd", NEW_PASSWORD)).code).toBe(2);
    await onAll(MEMBERS, `echo root:${NEW_PASSWORD} | chpasswd -c SHA512`);
    await lab.json("set-login", "--passwd", NEW_PASSWORD);
    await lab.json("op", "resume", JSON.parse(stdout).id, "--deadline", "maintenance-gate=5m");
    expect(await onAll([4, 5, 6], "grep -c again /var/log/patched")).toEqual(["1\n", "1\n", "1\n"]);
    expect(await lab.json("status")).toMatchObject({ problems: [], drift: [] });
  });

  const snapshots = async (number) => (await lab.onHost(number, `ls "/srv/etcd's"`)).trim().split("\n");

  test("each master keeps its two newest snapshots", async () => {
    await lab.kubectl("create", "secret", "generic", "before", "--from-literal=word=marked-own-secret");
    const earlier = await snapshots(3);
    await eventually(async () => expect((await snapshots(3)).filter((name) => earlier.includes(name))).toEqual([]));
    for (const number of [1, 2, 3]) {
      const name = expect.stringMatching(`^lab@host${number}@\\d+T\\d+Z@[\\w-]+.tar.gz$`);
      await eventually(async () => expect(await snapshots(number)).toEqual([name, name]));
    }
    const newest = await lab.onHost(3, `base64 "/srv/etcd's/${(await snapshots(3))[1]}"`);
    writeFileSync(join(lab.home, "timed.tar.gz"), Buffer.from(newest, "base64"));
    await lab.kubectl("create", "secret", "generic", "after", "--from-literal=word=dropped");
  });

  test("with the API down and hosts dead, a bundle holds a broken kubelet's error, and no secret", async () => {
    const keys = await lab.onHost(3, "for key in /etc/kubernetes/pki/*.key; do sed -n 3p $key; done");
    const breakKubelet = `cp /var/lib/kubelet/config.yaml /var/log; echo 'maxPods: many' >>/var/lib/kubelet/config.yaml`;
    await lab.onHost(4, `${breakKubelet}; systemctl restart kubelet || true`);
    await eventually(() => lab.onHost(4, "journalctl -u kubelet | grep -q 'failed to load kubelet config'"));
    const leak = `systemd-run --wait --unit slipway-leak echo 'connecting with ${DB_PASSWORD} and ${NEW_PASSWORD}'`;
    await lab.onHost(4, `${leak}; printf '[Service]\\nExecStart=true' >/etc/systemd/system/slipway-leak.service`);
    await lab.power("stop", 1, 2);

    const [file, folder] = [join(lab.home, "bundle.tar.gz"), join(lab.home, "bundle")];
    const { gaps } = await lab.json("support-bundle", "--to", file);
    expect(gaps.map(({ host }) => host)).toEqual(expect.arrayContaining(lab.addresses(1, 2)));
    mkdirSync(folder);
    await lab.succeeds(lab.inside("tar", "xzf", file, "-C", folder));
    const names = readdirSync(folder, { recursive: true }).filter((name) => statSync(join(folder, name)).isFile());
    const read = (name) => readFileSync(join(folder, name), "utf8");
    expect(read(`lab/hosts/${lab.address(4)}/services/kubelet.log`)).toMatch(/failed to load kubelet config.*maxPods/);
    expect(read(`lab/hosts/${lab.address(4)}/services/slipway-leak.log`)).toContain("connecting with [hidden]");
    for (const part of [
      `${lab.address(3)}/pods/kube-system_etcd-host3/`,
      "/kube-apiserver.",
      "operations/",
      "plan.json",
    ])
      expect(names).toContainEqual(expect.stringContaining(part));
    const secrets = ["marked-", lab.ssh.passwd, "PRIVATE KEY", ...keys.trim().split("\n")];
    const holdsSecret = (text) =>
      secrets.some((each) => text.includes(each)) || /\b[a-z0-9]{6}\.[a-z0-9]{16}\b/.test(text);
    expect(names.flatMap((name) => read(name).split("\n").filter(holdsSecret))).toEqual([]);
    await lab.onHost(4, "mv /var/log/config.yaml /var/lib/kubelet; rm /etc/systemd/system/slipway-leak.service");
  });

  test("a timer's snapshot restores the cluster", async () => {
    await lab.json("restore", "--from", join(lab.home, "timed.tar.gz"), "--yes");
    await lab.useMaster(3);
    expect(await lab.kubectl("get", "secrets", "-o", "name")).toBe("secret/before\n");
    await lab.expectReadyNodes(3, 4, 5, 6);
    await lab.expectEtcdMembers(3);
    await lab.expectPodNetwork(4);
  });

  test("forget touches no host, and delete leaves the snapshots but no timer", async () => {
    const before = await lab.processes(5);
    await lab.json("forget", "--yes");
    expect([(await lab.slipway("status")).code, await lab.processes(5)]).toEqual([2, before]);
    await lab.json("delete", "-f", lab.fileOf([3], [4, 5, 6], { ssh: { user: "root", pk: lab.ssh.pk } }), "--yes");
    expect(await snapshots(3)).toHaveLength(2);
    expect(await lab.onHost(3, "systemctl list-timers --all; find /etc/systemd")).not.toContain("slipway");
  });
});
