import { execFileSync, spawn } from "node:child_process";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { cached, cacheRoot } from "../../lib/cache.js";
import { unpackPackages } from "../../lib/download/debian-packages.js";
import { renderCode } from "../../lib/hosts/render-script.js";
import { packagePath } from "../../lib/package-path.js";
import { addSudoUser, authorize, configureSshd, makeAwkward, NOISE, SHUT_OUT_SLIPWAY } from "../support/lock-down.js";
import { describeInLab, eventually, hook, RealLab, SLIPWAY } from "../support/real-lab.js";

const PASSWORD = "012345";
const SHELL_TEXT = ["'", '"', "\\", "$", "${x}", "$1", " ", ";", "%s", "!", "*", "$(touch /pwned)", "`touch /pwned`"];

function anyTexts(count, more) {
  const unit = fc.oneof(fc.constantFrom(...SHELL_TEXT, ...more), fc.string({ unit: "grapheme", maxLength: 1 }));
  return fc
    .sample(fc.string({ unit, minLength: 3, maxLength: 12 }), { seed: 1, numRuns: count })
    .map((text) => text || "x");
}

// No cluster is installed here: a plan logs in to every host as root, and an early hook shows what reaches one.
describeInLab("real, locked-down hosts", () => {
  let lab: RealLab;
  beforeAll(async () => {
    lab = new RealLab();
    await lab.up(9);
    mkdirSync(local(".ssh"), { mode: 0o700 });
    execFileSync("ssh-keygen", ["-q", "-t", "ed25519", "-N", "pass phrase", "-f", local("locked")]);
    await lab.onHost(
      1,
      `${addSudoUser("ops", PASSWORD)}; ${authorize("ops", readFileSync(local("locked.pub"), "utf8"))}`,
    );
    await lab.onHost(1, makeAwkward("ops"));
    await configureSshd(lab, 1, "PermitRootLogin no", "MaxSessions 1");
    // host3 can be reached only through a bastion.
    await configureSshd(lab, 3, "Port 22", "Port 2222", "MaxStartups 2:50:5");
    await lab.onHost(3, SHUT_OUT_SLIPWAY);
  });
  afterAll(() => lab.down());

  const local = (name) => join(lab.home, name);
  const run = async (command, file, ...flags) => {
    const env = [
      "env",
      `HOME=${lab.home}`,
      `SLIPWAY_CACHE=${cacheRoot()}`,
      `SSH_AUTH_SOCK=${local("agent")}`,
      `OPS_PASSWORD=${PASSWORD}`,
    ];
    const { code, stdout, stderr } = await lab.inside(...env, ...SLIPWAY, command, "-f", file, "--json", ...flags);
    const result = JSON.parse(stdout);
    return { code, stderr, result, problems: result.error?.problems ?? [] };
  };
  const plan = (spec, ...documents) => run("plan", lab.clusterfile(spec, ...documents));
  const master = (number, ssh) => ({ ssh, hosts: [{ ips: [lab.address(number)], roles: ["master"] }] });
  const expectPlan = async (planning) => {
    const { code, stderr } = await planning;
    expect(code, stderr).toBe(0);
  };
  /** More addresses for one machine, each of which a plan takes for a host. */
  const addAddresses = async (number, first, count) => {
    const addresses = Array.from({ length: count }, (_, index) => `198.18.0.${first + index}`);
    await lab.onHost(number, addresses.map((address) => `ip address add ${address}/24 dev eth0`).join(";"));
    return addresses;
  };
  const BY_ADDRESS = { env: ["UseIPasNodeName=true"] };

  describe("logging in", () => {
    test("a key with a passphrase, with sudo's password from the environment", () =>
      expectPlan(
        plan(master(1, { user: "ops", pk: local("locked"), pkPasswd: "pass phrase", sudoPasswdEnv: "OPS_PASSWORD" })),
      ));

    test.each([
      ["sudo refused the password", { passwd: PASSWORD, sudoPasswd: "wrong-s3cret" }],
      ["sudo asks for a password", { pk: "~/locked", pkPasswd: "pass phrase" }],
      ["an SSH key cannot be used", { pk: "~/locked", pkPasswd: "wrong-s3cret" }],
    ])("%s, and the host is named", async (words, ssh) => {
      const { code, problems, stderr } = await plan(master(1, { user: "ops", ...ssh }));
      expect([code, problems]).toMatchObject([2, [{ host: lab.address(1), message: expect.stringContaining(words) }]]);
      expect(stderr).not.toContain("s3cret");
    });

    test("keyboard-interactive, into tcsh", async () => {
      const folder = await cached("test-tcsh", [], (into) => unpackPackages("bookworm", ["tcsh"], into));
      const copy = ["lab", "exec", "host2", "--", "bash", "-c", "cat >/bin/tcsh; chmod +x /bin/tcsh"];
      execFileSync(SLIPWAY[0], [SLIPWAY[1], ...copy], {
        env: lab.env,
        input: readFileSync(join(folder, "tcsh/bin/tcsh")),
      });
      await lab.onHost(2, addSudoUser("ops", PASSWORD, "/bin/tcsh"));
      await configureSshd(lab, 2, "Match User ops", "PasswordAuthentication no", "KbdInteractiveAuthentication yes");
      await expectPlan(plan(master(2, { user: "ops", passwd: PASSWORD })));
      expect(await lab.onHost(2, "journalctl -u ssh")).toContain("Accepted keyboard-interactive/pam for ops");
    });

    test("ssh-agent, with the port and the bastion from ~/.ssh/config", async ({ onTestFinished }) => {
      const agent = spawn("ssh-agent", ["-D", "-a", local("agent")], { stdio: "ignore" });
      onTestFinished(() => {
        writeFileSync(local(".ssh/config"), "");
        agent.kill();
      });
      const env = { ...process.env, SSH_AUTH_SOCK: local("agent") };
      await eventually(() => execFileSync("ssh-add", ["-q", lab.ssh.pk], { env, stdio: "ignore" }));
      const config = `Host ${lab.address(3)}\n Port 2222\n ProxyJump gate\nHost gate\n HostName ${lab.address(2)}\n`;
      writeFileSync(local(".ssh/config"), config, { mode: 0o600 });
      await expectPlan(plan(master(3, {})));
    });

    test("30 hosts with a low MaxStartups, behind a bastion that resets handshakes", async ({ onTestFinished }) => {
      onTestFinished(() => lab.stopDaemons());
      const [first, ...others] = await addAddresses(3, 100, 30);
      // The lab fixes each address to one machine.
      await lab.onHost(2, "ip neighbour flush dev eth0 nud permanent");
      const front = lab.daemon([process.execPath, packagePath("test/support/flaky-front.mjs"), "2200", lab.address(2)]);
      await front.prints("listening");
      const ssh = { pk: lab.ssh.pk, bastion: "127.0.0.1:2200" };
      await expectPlan(plan({ ...BY_ADDRESS, ssh, hosts: [{ ips: [first], roles: ["master"] }, { ips: others }] }));
      expect(front.stdout).toBe("listening\ndropped\npassed\n");
      await eventually(async () => expect(await lab.onHost(3, "ss -Htn state established")).toBe(""));
    });

    test("a host behind a bastion counts as unreachable only if the bastion answers", async () => {
      const behind = (bastion, address) => ({ ips: [address], ssh: { bastion } });
      const hosts = [
        { ...behind(lab.address(2), "198.18.0.250"), roles: ["master"] },
        behind(`${lab.address(2)}:1`, lab.address(3)),
      ];
      const { problems } = await plan({ ssh: { pk: lab.ssh.pk }, hosts });
      expect(problems.map(({ code }) => code)).toEqual(["HOST_UNREACHABLE", "BASTION_UNREACHABLE"]);
    });

    test("host keys: strictly from known_hosts, or on first use until they change", async () => {
      const keyOf = (number) => lab.onHost(number, "cat /etc/ssh/ssh_host_ed25519_key.pub");
      const verdict = async (ssh) => {
        const { code, problems } = await plan(master(4, { pk: lab.ssh.pk, ...ssh }));
        return [code, ...problems.map((problem) => problem.code)];
      };
      expect(await verdict({ hostKeyPolicy: "strict" })).toEqual([3, "HOST_KEY_UNKNOWN"]);
      writeFileSync(local(".ssh/known_hosts"), `${lab.address(4)} ${await keyOf(4)}`);
      expect([await verdict({ hostKeyPolicy: "strict" }), await verdict({})]).toEqual([[0], [0]]);
      await lab.onHost(
        4,
        "cd /etc/ssh; rm ssh_host_*; ssh-keygen -q -t ed25519 -N '' -f ssh_host_ed25519_key; systemctl restart ssh",
      );
      for (const ssh of [{ hostKeyPolicy: "strict" }, {}]) expect(await verdict(ssh)).toEqual([3, "HOST_KEY_CHANGED"]);
      await lab.json("forget-host-key", lab.address(4));
      expect(await verdict({})).toEqual([0]);
    });
  });

  describe("for any text", () => {
    test("a password is accepted by sshd and by sudo, and never run", async () => {
      const passwords = [...anyTexts(15, ["\t", ":"]), "a$b${c}$1"];
      const addresses = await addAddresses(5, 140, passwords.length);
      await lab.onHost(5, passwords.map((password, index) => addSudoUser(`u${index}`, password)).join("\n"));
      const hosts = passwords.map((passwd, index) => ({
        ips: [addresses[index]],
        roles: [index ? "node" : "master"],
        ssh: { user: `u${index}`, passwd },
      }));
      await expectPlan(plan({ ...BY_ADDRESS, hosts }));
      expect(await lab.onHost(5, "ls /")).not.toContain("pwned");
    });

    test("an env value reaches a hook, a template and a Config byte for byte, as root and under sudo", async () => {
      const values = anyTexts(100, ["\n", "\r\n", "\nEOF\n", "{{ .V0 }}", "\u0001", "\u007f", "="]);
      const env = values.map((value, index) => `V${index}=${value}`);
      const config = (path, data) => ({ kind: "Config", spec: { path, data } });
      const dump =
        "env -0 >/var/log/env; cp etc/rendered etc/plain /var/log; cat /etc/hosts >/var/log/hosts; touch /var/log/dumped";
      const file = lab.clusterfile(
        {
          env,
          hostAliases: [{ ip: "198.18.0.200", hostnames: ["nfs.lab"] }],
          hosts: [
            { ips: [lab.address(4)], roles: ["master"] },
            { ips: [lab.address(1)], ssh: { user: "ops", passwd: PASSWORD } },
          ],
        },
        config("etc/rendered.tmpl", values.map((_, index) => `{{ .V${index} }}`).join("|")),
        config("etc/plain", values.join("|")),
        hook("dump", "pre-init-host", dump),
        hook("then-stop", "pre-init-host", "until [ -e /var/log/stop ]; do sleep 0.1; done; exit 7"),
      );
      const applying = run("apply", file, "--yes");
      for (const number of [1, 4]) await eventually(() => lab.onHost(number, "test -e /var/log/dumped"));
      for (const number of [1, 4]) await lab.onHost(number, "touch /var/log/stop");
      expect((await applying).code).toBe(1);
      for (const number of [1, 4]) {
        const read = (name) => lab.onHost(number, `cat /var/log/${name}`);
        expect(
          (await read("env"))
            .split("\0")
            .filter((entry) => /^V\d/.test(entry))
            .sort(),
        ).toEqual(env.toSorted());
        expect([await read("rendered"), await read("plain")]).toEqual([values.join("|"), values.join("|")]);
        expect(await read("hosts")).not.toContain(NOISE);
        expect(await lab.onHost(number, "ls / /var/lib")).not.toMatch(/pwned|slipway/);
      }
    });
  });

  test("the owner's lines in /etc/hosts stay byte for byte, and three runs leave one of Slipway's", async () => {
    const own = "127.0.0.1 localhost\n198.18.0.200\tmine  # ours";
    const setLines = (...lines) =>
      lab.onHost(5, `${renderCode('set_hosts_lines alias "${lines[@]}"', { lines })}cat /etc/hosts`);
    await lab.onHost(5, `mkdir /var/lib/slipway; printf %s '${own}' >/etc/hosts`);
    for (const _ of [1, 2, 3])
      expect(await setLines("198.18.0.200 nfs")).toBe(`${own}\n198.18.0.200 nfs # slipway:alias\n`);
    expect(await setLines()).toBe(own);
  });

  describe("preflight", () => {
    test("names that hooks have made the same are caught before anything is installed", async () => {
      const named = { kind: "Plugin", spec: { type: "HOSTNAME", data: `${lab.address(9)} Web-A1` } };
      const rename = hook("rename", "pre-init-host", "uname -n >/var/log/name; hostname same", "master|node");
      const hold = hook("hold", "PreInit", "until [ -e /var/log/stop ]; do sleep 0.1; done; exit 1");
      const applying = lab.daemon([...SLIPWAY, "apply", "-f", lab.fileOf([8], [9], {}, named, rename, hold), "--yes"]);
      await applying.prints("has the same host name, same");
      for (const number of [8, 9]) await lab.onHost(number, "touch /var/log/stop");
      expect((await applying.ended)[0]).toBe(1);
      expect(await lab.onHost(9, "cat /var/log/name; uname -n; cat /etc/hostname")).toBe("Web-A1\nhost9\nhost9\n");
      await lab.expectAsBefore(9);
    });

    test("reports every problem of every host in one table, and changes nothing", async () => {
      const wrap = (name, body) => `printf '#!/bin/sh\\n%s\\n' '${body}' >/sbin/${name}; chmod +x /sbin/${name}`;
      await lab.onHost(
        6,
        `${wrap("date", 'exec /bin/date -d "+10 minutes" "$@"')}; ${wrap("nproc", "echo 1")}
        echo 'MemTotal: 1000000 kB' >/run/meminfo; mount --bind /run/meminfo /proc/meminfo
        echo '/swap file 1 0 -2' >>/proc/swaps
        mkdir /data; mount -t tmpfs -o size=16m tmpfs /data
        systemd-run -q --collect systemd-socket-activate -l 2379 true; until ss -ltn | grep -q :2379; do sleep 0.1; done
        iptables -A INPUT -p tcp --dport 6443 -j DROP; iptables -A INPUT -p tcp --dport 5000 -j REJECT`,
      );
      await lab.onHost(7, "hostname HOST6");
      await lab.onHost(
        8,
        `hostname host8; mv /usr/bin/xargs /root; ${wrap("uname", '[ "$1" = -m ] && echo s390x || exec /bin/uname "$@"')}`,
      );
      await lab.onHost(9, "mkdir /etc/kubernetes; touch /etc/kubernetes/kubelet.conf");
      const file = lab.fileOf(
        [6],
        [7, 8, 9],
        { dataRoot: "/data/sealer", env: ["KeepHostSettings=swap"] },
        { kind: "KubeletConfiguration", failSwapOn: true },
        ...["InitConfiguration", "JoinConfiguration"].map((kind) => ({
          kind,
          nodeRegistration: { ignorePreflightErrors: [] },
        })),
      );
      const before = await lab.snapshot(6);

      const { code, stderr, problems } = await run("apply", file, "--yes");
      const rows = [...stderr.matchAll(/^ {2}198\.18\.0\.1(\d) +\d+ +(\w+) /gm)].map(
        ([, number, check]) => `${number} ${check}`,
      );
      expect([code, rows.sort()], stderr).toEqual([
        2,
        [
          ...["6 clock", "6 cpus", "6 disk", "6 memory", "6 ports", "6 swap", "7 firewall", "7 names"],
          ...["8 architecture", "8 tools", "9 firewall", "9 leftovers"],
        ],
      ]);
      expect(problems).toHaveLength(rows.length);
      expect(stderr).toMatch(/clock is (5[789]|6[012])\d s ahead of Slipway's, and the limit is 30 s/);
      expect(stderr).toMatch(/\d+ bytes .* needed for \/data\/sealer\/lab\/rootfs, and 16777216 bytes/);
      expect(stderr).toContain(`cannot reach ${lab.address(6)} on 5000, 6443`);
      expect(await lab.snapshot(6)).toEqual(before);

      const waiving = lab.fileOf([6], [7], { preflight: { waive: ["clock", "cpus", "memory", "names"] } });
      await expectPlan(run("plan", waiving, "--waive", "ports,firewall"));
    });
  });
});
