import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { connect, createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Duplex } from "node:stream";
import { afterAll, beforeAll, beforeEach, describe, expect, onTestFailed, test } from "vitest";
import { EtcdConnection, keysIn } from "../../services/kube/external-etcd/etcd-connection.js";
import { claimPrefix, readHoldings, removeMarker } from "../../services/kube/external-etcd/install-marker.js";
import { inOrder } from "../support/in-order.js";
import { etcdProgram, issueClient, makeEtcdPki, OWNERS_PKI, startOwnersEtcd } from "../support/owners-etcd.js";
import { describeInLab, eventually, RealLab, SLIPWAY } from "../support/real-lab.js";

describe("the client, on a real etcd on loopback", () => {
  let folder: string;
  const credentialsIn = (pki) => {
    const [ca, cert, key] = ["ca.crt", "client.crt", "client.key"].map((name) => readFileSync(join(pki, name)));
    return { ca, cert, key };
  };
  // A tunnel is a plain stream, and no socket.
  const dial = async (host, port) => {
    const socket = connect(port, host);
    await once(socket, "connect");
    return Duplex.from({ readable: socket, writable: socket });
  };
  const urls = {};
  let credentials: ReturnType<typeof credentialsIn>;
  let stop: () => Promise<unknown>;
  const use = (work, given = credentials, url = urls.https) => EtcdConnection.use(url, given, dial, work);
  const put = (key) => use((etcd) => etcd.changeIf({ key, revision: "0" }, { value: "v" }));
  const keys = async (prefix) => (await use((etcd) => etcd.read(keysIn(prefix)))).entries.map(({ key }) => key);
  const claim = (prefix, clusterId, attempt) => use((etcd) => claimPrefix(etcd, prefix, { clusterId, attempt }));

  beforeAll(async () => {
    folder = mkdtempSync(join(tmpdir(), "slipway-etcd-"));
    credentials = credentialsIn(makeEtcdPki(folder, ["127.0.0.1"]));
    for (const scheme of ["https", "http"]) {
      const listener = createServer().listen(0, "127.0.0.1");
      await once(listener, "listening");
      urls[scheme] = `${scheme}://127.0.0.1:${listener.address().port}`;
      await once(listener.close(), "close");
    }
    const flags = [
      ...[`--listen-client-urls=${Object.values(urls)}`, `--advertise-client-urls=${urls.https}`],
      ...["--listen-peer-urls=http://127.0.0.1:0", "--cert-file=server.crt", "--key-file=server.key"],
      ...["--trusted-ca-file=ca.crt", "--client-cert-auth", "--enable-grpc-gateway=false"],
    ];
    const child = spawn(await etcdProgram("etcd"), flags, { cwd: folder, stdio: "ignore" });
    const ended = once(child, "close");
    stop = () => Promise.all([child.kill("SIGKILL"), ended]);
    await eventually(() => keys("/"));
  });
  afterAll(async () => {
    await stop();
    rmSync(folder, { recursive: true });
  });

  test("reads etcd's status and id, with and without TLS", async () => {
    const look = async (etcd) => [await etcd.status(), (await etcd.read({ key: "k" })).clusterId];
    const seen = [expect.objectContaining({ isLeader: true, alarms: [] }), expect.stringMatching(/^\d{10,}$/)];
    expect(await use(look)).toEqual(seen);
    expect(await use(look, credentials, urls.http)).toEqual(seen);
  });

  test("says why a call fails", async () => {
    const other = credentialsIn(makeEtcdPki(join(folder, "other"), ["127.0.0.1"]));
    const read = (etcd) => etcd.read({ key: "k" });
    await expect(use(read, other)).rejects.toThrow(/verify|signature/);
    await expect(use(read, { ...other, ca: credentials.ca })).rejects.toThrow("client certificate");
    await expect(use(read, { ca: credentials.ca })).rejects.toThrow("client certificate");
    await expect(use(read, credentials, urls.https.replace("127.0.0.1", "localhost"))).rejects.toThrow(/Hostname/);
    await expect(use((etcd) => etcd.read({ key: "" }))).rejects.toThrow("key is not provided");
  });

  test("an install deletes only what an earlier attempt for the same cluster has left", async () => {
    for (const key of ["/a", "/a0", "/ab/x"]) await put(key);
    expect(await claim("/a/", "one", "1")).toBe(true);
    for (const key of ["/a/minions/x", "/a/zones/x"]) await put(key);
    expect(await claim("/a/", "two", "1")).toBe(false);
    expect(await claim("/a/", "one", "1")).toBe(true);
    expect(await keys("/a/")).toHaveLength(3);
    expect(await claim("/a/", "one", "2")).toBe(true);
    expect(await keys("/")).toEqual(["/a", "/a/slipway-install", "/a0", "/ab/x"]);
    await use((etcd) => removeMarker(etcd, "/a/"));
    expect(await keys("/")).toEqual(["/a", "/a0", "/ab/x"]);
  });

  test("the data of a finished init or install is nobody's to delete", async () => {
    for (const prefix of ["/b/", "/c/"]) await claim(prefix, "one", "1");
    for (const key of ["/b/minions/x", "/c/secrets/kube-system/slipway-state"]) await put(key);
    await use((etcd) => removeMarker(etcd, "/b/"));
    for (const prefix of ["/b/", "/c/"]) {
      expect(await use((etcd) => readHoldings(etcd, prefix))).toMatchObject({ hasData: true, interruptedInstall: "" });
      expect(await claim(prefix, "one", "2")).toBe(false);
    }
  });

  test("of several installs at once, one gets an empty etcd", async () => {
    const claims = await Promise.all(["a", "b", "c", "d"].map((id) => claim("/d/", id, "1")));
    expect(claims.filter(Boolean)).toHaveLength(1);
  });
});

const CLIENT = {
  caFile: "/etc/etcd-client/ca.crt",
  certFile: "/etc/etcd-client/client.crt",
  keyFile: "/etc/etcd-client/client.key",
};

/** Hosts of which some run a member of the owner's etcd. kubeadm 1.34 would not install on Debian's etcd. */
class EtcdLab extends RealLab {
  async start(hosts, numbers) {
    await this.up(hosts, ["--kubernetes", "1.33.4"]);
    this.etcd = await startOwnersEtcd(this, numbers);
    await eventually(() => this.etcd.control("endpoint", "health"));
    await this.takeAsBare();
  }

  file(masters, nodes, { endpoints = this.etcd.endpoints, pki = this.etcd.pki, scheduler = {} } = {}) {
    const files = Object.values(CLIENT).map((path) => ({ path, contentFile: join(pki, path.split("/").at(-1)) }));
    const settings = { apiVersion: "kubeadm.k8s.io/v1beta4", kind: "ClusterConfiguration", scheduler };
    return this.fileOf(
      masters,
      nodes,
      { hostConfig: { files } },
      { ...settings, etcd: { external: { endpoints, ...CLIENT } } },
    );
  }

  async expectRefusal(exitCode, code, ...args) {
    const result = await this.slipway(...args, "--json");
    expect([result.code, result.stdout + result.stderr]).toEqual([exitCode, expect.stringContaining(code)]);
  }

  expectNoProblems = () =>
    eventually(async () => expect(await this.json("status")).toMatchObject({ problems: [], drift: [] }));

  etcdProcess = (number) => this.onHost(number, "systemctl show -p MainPID -p NRestarts etcd");

  async printLogs() {
    const script = "journalctl -u kubelet -u etcd -n 15 -o cat; tail -n 10 /var/log/pods/*kube-apiserver*/*/*.log";
    for (const { name } of this.hosts) {
      const { stdout } = await this.outside("lab", "exec", name, "--", "bash", "-c", script);
      console.log(`${name}:\n${stdout.replace(/^(.{300}).+$/gm, "$1")}`);
    }
  }
}

describeInLab("upgrading and scaling on an owner's etcd that runs on the same hosts", () => {
  let lab: EtcdLab;
  beforeAll(async () => {
    lab = new EtcdLab();
    await lab.start(3, [1, 2, 3]);
  });
  afterAll(() => lab.down());
  beforeEach(() => onTestFailed(() => lab.printLogs()));
  inOrder();

  const survivors = () => ({ endpoints: lab.etcd.endpoints.slice(1) });

  test("credentials of another CA are refused before any host changes", async () => {
    const pki = makeEtcdPki(join(lab.home, "other-pki"), lab.addresses(1));
    await lab.expectRefusal(2, "ETCD_ENDPOINT_DOWN", "apply", "-f", lab.file([1], [3], { pki }), "--yes");
    await lab.onHost(1, "test ! -e /var/lib/slipway");
  });

  test("the cluster is installed, and a master that joins later gets the credentials, but no worker does", async () => {
    const processes = await Promise.all([1, 2, 3].map(lab.etcdProcess));
    await lab.json("apply", "-f", lab.file([1], [3]), "--yes");
    await lab.json("scale-up", "--masters", lab.address(2), "--yes");
    await lab.useMaster(2);
    await lab.expectReadyNodes(1, 2, 3);
    await lab.kubectl("create", "configmap", "kept");
    expect(await lab.etcd.control("get", "--keys-only", "/registry/configmaps/default/kept")).toContain("kept");
    expect(await lab.etcd.control("get", "--keys-only", "/registry/slipway-install")).toBe("");
    expect(await lab.onHost(2, `stat -c %a ${CLIENT.keyFile}; ls /etc/kubernetes/manifests`)).toMatch(/^600\nkube-api/);
    const keyLine = readFileSync(join(lab.etcd.pki, "client.key"), "utf8").split("\n")[2];
    expect(await lab.onHost(3, `grep -rlsF -- '${keyLine}' /etc /var/lib/slipway /var/lib/sealer /root || true`)).toBe(
      "",
    );
    expect(await Promise.all([1, 2, 3].map(lab.etcdProcess))).toEqual(processes);
    await lab.expectNoProblems();
  });

  test("what needs a local etcd is refused, and so is a file without the external one", async () => {
    await lab.expectRefusal(2, "NEEDS_LOCAL_ETCD", "backup", "--to", join(lab.home, "backup"), "--unencrypted");
    await lab.expectRefusal(2, "NEEDS_LOCAL_ETCD", "etcd", "defrag", "--yes");
    await lab.expectRefusal(3, "SETTING_FIXED", "apply", "-f", lab.fileOf([1, 2], [3]), "--yes");
  });

  test("the first master dies with its member, which status names, and is removed", async () => {
    await lab.power("stop", 1);
    await eventually(async () => {
      const status = await lab.succeeds(lab.slipway("status"));
      expect(status).toContain("external, 2 of 3 endpoints healthy");
      expect(status).toContain(`the external etcd at ${lab.etcd.endpoints[0]} serves no master`);
    });
    await lab.json("scale-down", "--masters", lab.address(1), "--yes");
    await lab.expectReadyNodes(2, 3);
  });

  test("an upgrade is refused until it drops the dead endpoint, warns that it has no backup, and leaves etcd alone", {
    timeout: 20 * 60_000,
  }, async () => {
    const processes = await Promise.all([2, 3].map(lab.etcdProcess));
    ({ image: lab.image } = await lab.outsideJson("lab", "image"));
    await lab.expectRefusal(3, "ETCD_ENDPOINT_DOWN", "upgrade", lab.image, "--yes");
    const { code, stdout, stderr } = await lab.slipway("apply", "-f", lab.file([2], [3], survivors()), "--yes");
    expect(code, stderr).toBe(0);
    expect(stdout + stderr).toContain("Slipway takes no backup of an external etcd");
    expect(await lab.versions()).toEqual({ host2: "v1.34.3", host3: "v1.34.3" });
    const manifest = await lab.onHost(2, "cat /etc/kubernetes/manifests/kube-apiserver.yaml");
    expect(manifest).toContain(`--etcd-servers=${survivors().endpoints}\n`);
    expect(await Promise.all([2, 3].map(lab.etcdProcess))).toEqual(processes);
  });
});

describeInLab("the life of a cluster whose etcd is on its second host", () => {
  let lab: EtcdLab;
  beforeAll(async () => {
    lab = new EtcdLab();
    await lab.start(2, [2]);
  });
  afterAll(() => lab.down());
  beforeEach(() => onTestFailed(() => lab.printLogs()));
  inOrder();

  const file = () => lab.file([1], []);

  test("an install that a power cut stops in `kubeadm init` starts again from an empty etcd", async () => {
    // kubeadm waits for a scheduler that cannot start, and so is still running when the power goes.
    const stuck = lab.file([1], [], { scheduler: { extraArgs: { config: "/missing" } } });
    const run = lab.daemon([...SLIPWAY, "apply", "-f", stuck, "--yes"]);
    const stored = () => lab.etcd.control("get", "--keys-only", "/registry/namespaces/kube-system");
    await expect.poll(stored, { timeout: 540_000, interval: 1000 }).toContain("kube-system");
    await lab.etcd.control("put", "/registry/left-behind", "yes");
    run.child.kill("SIGKILL");
    await lab.power("stop", 1);
    await lab.power("start", 1);
    await lab.onHost(1, "test ! -e /var/lib/slipway/joined");
    await lab.json("apply", "-f", file(), "--yes");
    await lab.useMaster(1);
    await lab.expectReadyNodes(1);
    expect(await lab.etcd.control("get", "--keys-only", "/registry/left-behind")).toBe("");
  });

  test("a master that was removed while down joins again, and the one with etcd leaves as it came", async () => {
    const process = await lab.etcdProcess(2);
    const scale = (direction, number) => lab.json(`scale-${direction}`, "--masters", lab.address(number), "--yes");
    await scale("up", 2);
    await lab.power("stop", 1);
    await scale("down", 1);
    await lab.power("start", 1);
    await scale("up", 1);
    await lab.useMaster(1);
    await lab.expectReadyNodes(1, 2);
    // A certificate that the owner has renewed is newer than the cluster.
    await lab.onHost(2, `touch ${OWNERS_PKI}/*`);
    await scale("down", 2);
    await lab.expectReadyNodes(1);
    expect(await lab.etcdProcess(2)).toBe(process);
    // etcd's own files have grown meanwhile.
    const withoutSizes = (lines) => lines.map((line) => line.replace(/^(file \/var\/lib\/etcd\/\S+) .*/, "$1"));
    expect(withoutSizes(await lab.snapshot(2))).toEqual(withoutSizes(lab.bare[1]));
  });

  test("a new client certificate reaches the API server, and the encryption key can be rotated", async () => {
    issueClient(lab.etcd.pki);
    await lab.json("apply", "-f", file(), "--yes");
    const certificate = readFileSync(join(lab.etcd.pki, "client.crt"), "utf8");
    expect(await lab.onHost(1, `cat ${CLIENT.certFile}`)).toBe(certificate);
    const keyInUse = async () =>
      /k8s:enc:\w+:v\d:[^:]+/.exec(await lab.etcd.control("get", "/registry/secrets/kube-system/slipway-state"))[0];
    const before = await keyInUse();
    await lab.json("security", "rotate-key", "--yes");
    expect(await keyInUse()).not.toBe(before);
  });

  test("a renewal leaves etcd's certificates alone", async () => {
    const digests = () => lab.onHost(1, "sha256sum /etc/etcd-client/*");
    const before = await digests();
    await lab.json("cert", "renew", "--yes");
    expect(await digests()).toBe(before);
  });

  test("status names etcd as the cause when the API is down with it", async () => {
    await lab.onHost(2, "systemctl stop etcd");
    await lab.expectRefusal(1, "ETCD_ENDPOINT_DOWN", "status");
    await lab.onHost(2, "systemctl start etcd");
    await eventually(() => lab.etcd.control("endpoint", "health"));
  });

  test("delete says that the data stays, and no new cluster starts on that data", async () => {
    const { code, stdout, stderr } = await lab.slipway("delete", "--yes");
    expect([code, stdout + stderr]).toEqual([0, expect.stringContaining("stays in the external etcd")]);
    await lab.expectAsBefore(1);
    expect(await lab.etcd.control("get", "--keys-only", "/registry/namespaces/default")).toContain("default");
    await lab.expectRefusal(3, "ETCD_IN_USE", "apply", "-f", file(), "--yes", "--waive", "etcd");
  });
});
