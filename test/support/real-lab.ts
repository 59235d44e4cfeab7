import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { describe, expect, vi } from "vitest";
import { stringify } from "yaml";
import { DEFAULT_KIND } from "../../deploy/lab/hosts/kinds.js";
import { whyLabCannotRun } from "../../deploy/lab/index.js";
import { packagePath } from "../../lib/package-path.js";
import { writeFiles } from "./write-files.js";

export const SLIPWAY = [process.execPath, packagePath("dist/cli/main.js")];
export const eventually = (check) => vi.waitFor(check, { timeout: 180_000, interval: 500 });

export function describeInLab(title, body) {
  const obstacle = whyLabCannotRun();
  if (obstacle) process.stderr.write(`Skipping "${title}", which needs the lab: ${obstacle}\n`);
  describe.skipIf(obstacle)(title, body);
}

// Left out are logs, units that run once at a boot, and what systemd, udev, sshd and sudo write on any host that is logged in to.
const SNAPSHOT = `
find / /var /run -xdev \\( -path /var/log -o -path /run/log -o -path /run/systemd -o -path /run/user \\
  -o -path /run/udev -o -path /run/utmp -o -path /run/sudo-rs -o -path '/run/motd*' -o -name 'systemd-private-*' \\) -prune -o -type d -printf 'folder %p %m %u\\n' \\
  -o -printf 'file %p %y %m %u %s %l\\n' | sort -u
find /etc -xdev -type f -print0 | sort -z | xargs -0 sha256sum
systemctl list-unit-files --no-legend --no-pager | awk '$2 != "transient" { print "unit-file", $1, $2 }'
systemctl list-units --type service,socket,timer,mount --no-legend --no-pager --plain | awk '$1 !~ /user|^ldconfig|^systemd-(journal-catalog-update|networkd-wait-online|update-done)/ { print "unit", $1, $3 }'
awk '$2 !~ /^.run.user/ { print "mount", $2, $3 }' /proc/self/mounts | sort
ip -o link | awk '{ sub(/@.*/, "", $2); print "link", $2 }'
ip route | sed 's/^/route /'
{ iptables-save; ip6tables-save; iptables-legacy-save; } 2>/dev/null | grep -E '^(-A|:)' | grep -vE '^:(INPUT|OUTPUT|FORWARD|PREROUTING|POSTROUTING) ACCEPT' | sed -E 's/ .[0-9]+:[0-9]+.$//; s/^/firewall /'
ss -Hltn | awk '{ print "listening", $4 }' | sort
sed 's/^/hosts /' /etc/hosts
`;

/** Real hosts, and the built CLI as a user would run it. */
export class RealLab {
  home = mkdtempSync(join(tmpdir(), "slipway-lab-test-"));
  env = {
    ...Object.fromEntries(Object.entries(process.env).filter(([name]) => !/^SLIPWAY_(?!CACHE|NATS_SERVER)/.test(name))),
    SLIPWAY_HOME: this.home,
    // A server's own checks would add logins and audit events at random moments.
    SLIPWAY_CHECK_EVERY: "0",
  };
  daemons = [];

  /** The old runtimes and the last release's lab image belong on the kind `debian12`. */
  constructor(readonly kind: string = DEFAULT_KIND) {}

  /** `hosts` is a number of hosts of this lab's kind, or a list with the kind of each. Builds no image. */
  async upHosts(hosts) {
    const calls = Array.isArray(hosts) ? hosts.map((kind, index) => [index + 1, kind]) : [[hosts, this.kind]];
    for (const [count, kind] of calls)
      Object.assign(this, await this.outsideJson("lab", "up", "--hosts", String(count), "--kind", kind));
  }

  async up(hosts, imageFlags = []) {
    const json = (...args) => this.outsideJson("lab", ...args);
    await this.upHosts(hosts);
    Object.assign(this, await json("image", ...imageFlags));
    this.tools = await json("tools");
    await this.takeAsBare();
  }

  async takeAsBare(numbers = this.hosts.map((_, index) => index + 1)) {
    const snapshots = await Promise.all(numbers.map((number) => this.snapshot(number)));
    this.bare ??= [];
    for (const [index, number] of numbers.entries()) this.bare[number - 1] = snapshots[index];
  }

  /** Builds an image of these files, one of which is its Kubefile. */
  build(name, files, ...flags) {
    return this.outsideJson(
      "image",
      "build",
      "-t",
      name,
      writeFiles(mkdtempSync(join(this.home, "build-")), files),
      ...flags,
    );
  }

  async down() {
    await this.stopDaemons();
    await this.succeeds(this.outside("lab", "down"));
    rmSync(this.home, { recursive: true, force: true });
  }

  address = (number) => this.hosts[number - 1].address;
  addresses = (...numbers) => numbers.map(this.address);

  outside(...args) {
    return new Promise((resolve) => {
      const options = { env: this.env, maxBuffer: 2 ** 28 };
      execFile(SLIPWAY[0], [SLIPWAY[1], ...args], options, (error, stdout, stderr) =>
        resolve({ code: error ? error.code : 0, stdout, stderr }),
      );
    });
  }

  outsideJson = async (...args) => JSON.parse(await this.succeeds(this.outside(...args, "--json")));
  inside = (...argv) => this.outside("lab", "run", "--", ...argv);
  slipway = (...args) => this.inside(...SLIPWAY, ...args);
  json = async (...args) => JSON.parse(await this.succeeds(this.slipway(...args, "--json")));
  onHost = (number, script) => this.succeeds(this.outside("lab", "exec", `host${number}`, "--", "bash", "-c", script));
  snapshot = async (number) => (await this.onHost(number, SNAPSHOT)).split("\n");

  /** Adds these lines to the `[Service]` section of a host's unit, for as long as `work` takes. */
  async withServiceSettings(number, unit, lines, work) {
    const dropIn = `/run/systemd/system/${unit}.service.d/test.conf`;
    const text = ["[Service]", ...lines].join("\n");
    await this.onHost(number, `install -D -m 644 /dev/stdin ${dropIn} <<<'${text}'; systemctl daemon-reload`);
    await work();
    await this.onHost(number, `rm ${dropIn}; rmdir ${dirname(dropIn)}; systemctl daemon-reload`);
  }

  async succeeds(running) {
    const { code, stdout, stderr } = await running;
    // An operation's JSON has its failure first, and ends in a long plan.
    const printed = stdout.length > 8000 ? `${stdout.slice(0, 6000)}\n…\n${stdout.slice(-2000)}` : stdout;
    expect(code, `${stderr.slice(-4000)}\n${printed}`).toBe(0);
    return stdout;
  }

  /** Runs inside the lab until `stopDaemons`. */
  daemon(argv, env = {}) {
    const child = spawn(SLIPWAY[0], [SLIPWAY[1], "lab", "run", "--", ...argv], { env: { ...this.env, ...env } });
    const daemon = { child, stdout: "", stderr: "", ended: once(child, "close") };
    child.stdout.on("data", (text) => (daemon.stdout += text));
    child.stderr.on("data", (text) => (daemon.stderr += text));
    daemon.prints = (text) => eventually(() => expect(daemon.stdout + daemon.stderr).toContain(text));
    this.daemons.push(daemon);
    return daemon;
  }

  async stopDaemons() {
    for (const { child, ended } of this.daemons.splice(0).reverse()) {
      child.kill("SIGKILL");
      await ended;
    }
  }

  clusterfile(spec, ...documents) {
    const ssh = { user: this.ssh.user, passwd: this.ssh.passwd };
    const cluster = { apiVersion: "sealer.io/v2", kind: "Cluster", metadata: { name: "lab" } };
    const path = join(this.home, "Clusterfile");
    const all = [{ ...cluster, spec: { image: this.image, ssh, ...spec } }, ...documents];
    writeFileSync(path, all.map((document) => stringify(document)).join("---\n"));
    return path;
  }

  /** A file of these masters and workers, by their numbers. */
  fileOf(masters, nodes, spec = {}, ...documents) {
    const groups = Object.entries({ master: masters, node: nodes }).filter(([, numbers]) => numbers.length > 0);
    const hosts = groups.map(([role, numbers]) => ({ ips: this.addresses(...numbers), roles: [role] }));
    return this.clusterfile({ hosts, ...spec }, ...documents);
  }

  /** `action` is stop, start or wipe. */
  async power(action, ...numbers) {
    for (const number of numbers) await this.succeeds(this.outside("lab", action, `host${number}`));
  }

  /** Another operator's Slipway, which has the image and nothing else. */
  async newcomer() {
    const env = ["env", `SLIPWAY_HOME=${mkdtempSync(join(this.home, "newcomer-"))}`];
    const slipway = (...args) => this.inside(...env, ...SLIPWAY, ...args);
    await this.succeeds(slipway("lab", "image"));
    return { slipway, json: async (...args) => JSON.parse(await this.succeeds(slipway(...args, "--json"))) };
  }

  /** Takes the credentials from a master's own disk, so that no check depends on Slipway. */
  async useMaster(number) {
    const config = await this.onHost(number, "cat /etc/kubernetes/admin.conf");
    writeFileSync(
      join(this.home, "kubeconfig"),
      config.replace(/server: .*/, `server: https://${this.address(number)}:6443`),
    );
    this.master = number;
  }

  kubectl(...args) {
    const flags = ["--kubeconfig", join(this.home, "kubeconfig"), "--cache-dir", join(this.home, "kubectl")];
    return this.succeeds(this.inside(this.tools.kubectl, ...flags, ...args));
  }

  async nodes() {
    const { items } = JSON.parse(await this.kubectl("get", "nodes", "-o", "json"));
    return Object.fromEntries(items.map((node) => [node.metadata.name, node]));
  }

  /** Applies these objects. */
  create(...objects) {
    const file = join(this.home, "objects.json");
    writeFileSync(file, JSON.stringify({ apiVersion: "v1", kind: "List", items: objects }));
    return this.kubectl("apply", "-f", file);
  }

  async pods(...filter) {
    return JSON.parse(await this.kubectl("get", "pods", ...filter, "-o", "json")).items;
  }

  /** By each Node's name: its kubelet's version, and whether it is cordoned. */
  async versions() {
    const describe = ({ status, spec }) => `${status.nodeInfo.kubeletVersion}${spec.unschedulable ? " cordoned" : ""}`;
    return Object.fromEntries(Object.entries(await this.nodes()).map(([name, node]) => [name, describe(node)]));
  }

  /** It changes if a container, the container runtime or the kubelet restarts. */
  processes = (number) =>
    this.onHost(number, "pgrep -a '^(kubelet|containerd|etcd|kube-.*|coredns|pause)$' | cut -d' ' -f1,2");

  async expectReadyNodes(...numbers) {
    const isReady = (node) => node.status.conditions.find(({ type }) => type === "Ready").status;
    const found = Object.entries(await this.nodes()).map(([name, node]) => [name, isReady(node)]);
    expect(Object.fromEntries(found)).toEqual(Object.fromEntries(numbers.map((number) => [`host${number}`, "True"])));
  }

  async expectEtcdMembers(...numbers) {
    const pki = "/etc/kubernetes/pki/etcd";
    const curl = `curl -sS --cacert ${pki}/ca.crt --cert ${pki}/healthcheck-client.crt --key ${pki}/healthcheck-client.key`;
    const { members } = JSON.parse(
      await this.onHost(this.master, `${curl} -d '{}' https://127.0.0.1:2379/v3/cluster/member/list`),
    );
    expect(members.map(({ name, isLearner }) => [name, !!isLearner]).sort()).toEqual(
      numbers.map((number) => [`host${number}`, false]),
    );
    for (const { clientURLs } of members) {
      expect(JSON.parse(await this.onHost(this.master, `${curl} ${clientURLs[0]}/health`)).health).toBe("true");
    }
  }

  /** A pod on that host calls the cluster's DNS through its Service. */
  async expectPodNetwork(number, image = "sea.hub:5000/library/busybox:lab") {
    const name = `lookup-${Date.now()}`;
    const overrides = JSON.stringify({ spec: { nodeName: `host${number}`, tolerations: [{ operator: "Exists" }] } });
    const command = "until nslookup kubernetes.default.svc.cluster.local; do sleep 1; done";
    await eventually(() => this.kubectl("get", "serviceaccount", "default"));
    await this.kubectl(
      "run",
      name,
      `--image=${image}`,
      "--restart=Never",
      `--overrides=${overrides}`,
      "--command",
      "--",
      "sh",
      "-c",
      command,
    );
    await eventually(async () => expect(await this.kubectl("logs", name)).toContain("10.96.0.1\n"));
    await this.kubectl("delete", "pod", name);
  }

  async expectAsBefore(...numbers) {
    for (const number of numbers) {
      const [before, after] = [new Set(this.bare[number - 1]), new Set(await this.snapshot(number))];
      const added = [...after].filter((line) => !before.has(line)).slice(0, 40);
      const lost = [...before].filter((line) => !after.has(line)).slice(0, 40);
      expect(before.size).toBeGreaterThan(1000);
      expect({ added, lost }, `host${number}`).toEqual({ added: [], lost: [] });
    }
  }
}

export const hook = (name, action, data, scope = "master|node") => ({
  apiVersion: "sealer.io/v1",
  kind: "Plugin",
  metadata: { name },
  spec: { type: "SHELL", action, scope, data },
});
