import { X509Certificate } from "node:crypto";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { certificatesIn } from "../../lib/cluster/authority.js";
import { inOrder } from "../support/in-order.js";
import { certify } from "../support/own-ca.js";
import { describeInLab, eventually, RealLab, SLIPWAY } from "../support/real-lab.js";
import { keepCalling, pod, web } from "../support/workloads.js";

const PKI = "/etc/kubernetes/pki";
const KUBELET = "/var/lib/kubelet/pki/kubelet-client-current.pem";
const LONG = { timeout: 40 * 60_000 };
const ADMIN = { subject: "/O=system:masters/CN=stranger", extensions: ["extendedKeyUsage=clientAuth"] };

const fingerprints = (pem) => certificatesIn(pem).map(({ fingerprint256 }) => fingerprint256);
const codesOf = (problems) => problems.map(({ code }) => code);

/** What both scenarios check from outside. */
function checksOf(lab: RealLab) {
  const caOf = (number) => lab.onHost(number, `cat ${PKI}/ca.crt`);
  const dataOf = async (namespace, name) =>
    JSON.parse(await lab.kubectl("-n", namespace, "get", "configmap", name, "-o", "json")).data;
  const save = (name, text) => {
    writeFileSync(join(lab.home, name), text);
    return join(lab.home, name);
  };
  return {
    caOf,
    save,
    /** The HTTP status that a client certificate gets on a port of a host. */
    async statusFor({ certFile, keyFile }, number, port = 6443, path = "/api/v1/nodes") {
      const curl = ["curl", "-sk", "--noproxy", "*", "-o", "/dev/null", "-w", "%{http_code}"];
      const url = `https://${lab.address(number)}:${port}${path}`;
      return (await lab.inside(...curl, "--cert", certFile, "--key", keyFile, url)).stdout;
    },
    works: async (kubeconfig) =>
      (await lab.inside(lab.tools.kubectl, "--kubeconfig", kubeconfig, "--cache-dir", lab.home, "get", "nodes"))
        .code === 0,
    /** Every host and every ConfigMap has this CA alone, and it has signed what the hosts use. */
    async expectOnly(ca, ...numbers) {
      for (const number of numbers) {
        const confs = "awk '/certificate-authority-data/ { print $2 }' /etc/kubernetes/*.conf | sort -u | base64 -d";
        for (const found of [await caOf(number), await lab.onHost(number, confs)])
          expect(fingerprints(found), `host${number}`).toEqual(fingerprints(ca));
        const leaves = `/var/lib/kubelet/pki/{*-current.pem,kubelet.crt} ${PKI}/{apiserver,apiserver-kubelet-client}.cr[t]`;
        await lab.onHost(number, `shopt -s nullglob; openssl verify -CAfile ${PKI}/ca.crt ${leaves}`);
        const left = `ls -d /etc/kubernetes/slipway-ca-rotation* ${PKI}/slipway-signing* 2>/dev/null || true`;
        expect(await lab.onHost(number, left)).toBe("");
      }
      await lab.useMaster(numbers[0]);
      const { kubeconfig } = await dataOf("kube-public", "cluster-info");
      for (const copy of [
        atob(/certificate-authority-data: (\S+)/.exec(kubeconfig)[1]),
        (await dataOf("default", "kube-root-ca.crt"))["ca.crt"],
        (await dataOf("kube-system", "extension-apiserver-authentication"))["client-ca-file"],
      ])
        expect(fingerprints(copy)).toEqual(fingerprints(ca));
      expect(await lab.onHost(numbers[0], "HOME=/root kubectl get --raw /readyz")).toBe("ok");
    },
    /** A new Service is only reached by its name if CoreDNS and kube-proxy still hear from the API. */
    async expectNewService(name, number) {
      await lab.kubectl("expose", "deployment", "web", "--name", name, "--port=8080");
      const container = pod(name).spec.containers[0];
      const command = ["sh", "-c", `until wget -qT 2 -O- ${name}.default.svc.cluster.local:8080; do sleep 1; done`];
      const spec = { nodeName: `host${number}`, restartPolicy: "Never", containers: [{ ...container, command }] };
      await lab.create(pod(name, spec));
      await eventually(async () => expect(await lab.kubectl("logs", name)).toMatch(/^ok$/m));
    },
  };
}

describeInLab("a cluster under a company's intermediate, whose CA is then rotated", () => {
  let lab: RealLab;
  let check: ReturnType<typeof checksOf>;
  let [root, intermediate, oldAdmin, oldCa, backup, oldKubeconfig, newKubeconfig, expectNoFailedCall] = [];
  beforeAll(async () => {
    lab = new RealLab();
    await lab.up(3);
    check = checksOf(lab);
    root = certify(lab.home, "root");
    intermediate = certify(lab.home, "intermediate", { issuer: root, key: ["rsa:2048"] });
    oldAdmin = certify(lab.home, "old-admin", { issuer: intermediate, ...ADMIN });
    backup = join(lab.home, "backup.tar.gz");
  });
  afterAll(() => lab.down());
  inOrder();

  const fileOf = (masters, workers) => {
    const certFile = check.save("chain.crt", intermediate.certificate + root.certificate);
    return lab.fileOf(masters, workers, { certificates: { ca: { certFile, keyFile: intermediate.keyFile } } });
  };

  async function killAt(args, line) {
    const run = lab.daemon([...SLIPWAY, ...args]);
    await new Promise((resolve, reject) => {
      run.child.stderr.on("data", () => run.stderr.includes(line) && resolve(undefined));
      run.ended.then(() => reject(new Error(run.stderr)));
    });
    return async () => {
      run.child.kill("SIGKILL");
      await run.ended;
    };
  }

  test(
    "the install uses the intermediate, keeps its key on the masters, and does not trust its root",
    LONG,
    async () => {
      const { plan } = await lab.json("apply", "-f", fileOf([1, 2], [3]), "--yes");
      await lab.useMaster(1);
      const served = check.save("served.crt", await lab.onHost(2, `cat ${PKI}/apiserver.crt`));
      await lab.succeeds(
        lab.inside("openssl", "verify", "-CAfile", root.certFile, "-untrusted", intermediate.certFile, served),
      );
      expect(await check.statusFor(oldAdmin, 1)).toBe("200");
      expect(await check.statusFor(certify(lab.home, "sibling", { issuer: root, ...ADMIN }), 1)).toBe("401");

      const piece = intermediate.key.split("\n")[10];
      const search = `grep -rlsF -- '${piece}' /etc /root /var/lib/slipway /var/lib/kubelet/pki /var/log || true`;
      expect([await lab.onHost(2, search), await lab.onHost(3, search)]).toEqual([`${PKI}/ca.key\n`, ""]);
      expect(JSON.stringify(plan) + (await lab.succeeds(lab.slipway("clusterfile")))).not.toContain(piece);

      // The web servers are on two nodes and have rights in the API, so the rotation has to replace them under the load.
      // One is on a master, where a pod that requests no processor time gets next to none while the control plane starts.
      const [deployment, ...rest] = web({ resources: { requests: { cpu: "200m" } } });
      const labelSelector = deployment.spec.selector;
      Object.assign(deployment.spec.template.spec, {
        serviceAccountName: "web",
        tolerations: [{ operator: "Exists" }],
        affinity: {
          podAntiAffinity: {
            requiredDuringSchedulingIgnoredDuringExecution: [{ labelSelector, topologyKey: "kubernetes.io/hostname" }],
          },
        },
      });
      await lab.kubectl("create", "serviceaccount", "web");
      await lab.kubectl("create", "rolebinding", "web", "--clusterrole=view", "--serviceaccount=default:web");
      await lab.create(deployment, ...rest, pod("lone", { serviceAccountName: "web" }), pod("idle"));
      await lab.kubectl("rollout", "status", "deployment/web", "--timeout=3m");
      await lab.kubectl("create", "secret", "generic", "before", "--from-literal=word=kept");
      oldCa = await check.caOf(1);
      oldKubeconfig = check.save("old.conf", await lab.succeeds(lab.slipway("kubeconfig")));
      await lab.json("backup", "--unencrypted", "--to", backup);
    },
  );

  test("after the stage trust, which is killed once, old and new kubeconfigs both work", LONG, async () => {
    const url = `http://${lab.address(3)}:30080`;
    await eventually(() => lab.onHost(1, `curl -fsm 2 ${url}`));
    expectNoFailedCall = await keepCalling(lab, url);
    const uids = async () => (await lab.pods("-l", "app in (web, idle)")).map(({ metadata }) => metadata.uid);
    const [idle, ...servers] = await uids();

    const trust = ["cert", "rotate-ca", "--stop-after", "trust", "--yes"];
    const kill = await killAt(trust, `${lab.address(2)} switch-ca: started`);
    await eventually(async () => expect(fingerprints(await check.caOf(2))).toHaveLength(2));
    await kill();
    const { plan } = await lab.json(...trust);
    expect(plan.warnings).toMatchObject([
      { code: "PODS_KEEP_OLD_CA", message: expect.stringMatching(/: Pod default\/lone$/) },
    ]);
    await eventually(async () =>
      expect((await uids()).filter((uid) => [idle, ...servers].includes(uid))).toEqual([idle]),
    );
    newKubeconfig = check.save("new.conf", await lab.succeeds(lab.slipway("kubeconfig")));
    expect([await check.works(oldKubeconfig), await check.works(newKubeconfig)]).toEqual([true, true]);
    expect(codesOf((await lab.json("status")).problems)).toContain("CA_ROTATION_UNFINISHED");
  });

  test("the rest, killed once more, drops the old CA everywhere, and no request has failed", LONG, async () => {
    const adminKey = () => lab.onHost(1, "grep client-key-data /etc/kubernetes/admin.conf | sha256sum");
    const oldKey = await adminKey();
    const rotate = ["cert", "rotate-ca", "--yes"];
    await (await killAt(rotate, `${lab.address(1)} switch-ca: done`))();
    const { plan } = await lab.json(...rotate);
    expect(codesOf(plan.warnings)).toEqual(["PODS_KEEP_OLD_CA", "KUBECONFIGS_EXPIRE", "OLD_CA_DROPPED"]);
    expect(plan.warnings[0].message).toMatch(/: Pod default\/lone$/);
    await expectNoFailedCall();
    await lab.stopDaemons();

    const ca = await check.caOf(1);
    expect(fingerprints(ca)).not.toEqual(fingerprints(oldCa));
    await check.expectOnly(ca, 1, 2, 3);
    expect(await adminKey()).not.toBe(oldKey);
    expect([await check.works(oldKubeconfig), await check.works(newKubeconfig)]).toEqual([false, true]);
    expect(await check.statusFor(oldAdmin, 2)).toBe("401");
    expect(await check.statusFor(oldAdmin, 3, 10250, "/pods")).toBe("401");
    await check.expectNewService("after-rotation", 3);
    expect((await lab.json("status")).problems).toEqual([]);
  });

  test("the backup from before the rotation restores, with its CA", LONG, async () => {
    const { plan } = await lab.json("restore", "--from", backup, "--yes");
    expect(codesOf(plan.warnings)).toContain("RESTORE_CHANGES_CA");
    await check.expectOnly(oldCa, 1, 2, 3);
    await lab.expectReadyNodes(1, 2, 3);
    expect(await lab.kubectl("get", "secret", "before", "-o", "jsonpath={.data.word}")).toBe(btoa("kept"));
    expect([await check.works(oldKubeconfig), await check.works(newKubeconfig)]).toEqual([true, false]);
    await check.expectNewService("after-restore", 3);
  });
});

describeInLab("rotations on a cluster of one master that do not go smoothly", () => {
  let lab: RealLab;
  let check: ReturnType<typeof checksOf>;
  let [own, midway] = [];
  beforeAll(async () => {
    lab = new RealLab();
    await lab.up(3);
    check = checksOf(lab);
    own = certify(lab.home, "intermediate", { issuer: certify(lab.home, "root") });
    midway = join(lab.home, "midway.tar.gz");
    await lab.json("apply", "-f", lab.fileOf([1], [2]), "--yes");
    await lab.useMaster(1);
    await eventually(() => lab.create(...web()));
  }, LONG.timeout);
  afterAll(() => lab.down());
  inOrder();

  const isOwn = (pem) => new X509Certificate(pem).publicKey.equals(new X509Certificate(own.certificate).publicKey);

  test(
    "with a worker down, a rotation to the user's CA begins; a worker may then join, and no master",
    LONG,
    async () => {
      await lab.power("stop", 2);
      await eventually(async () => expect(await lab.kubectl("get", "node", "host2")).toContain("NotReady"));
      const given = ["--ca-cert", own.certFile, "--ca-key", own.keyFile];
      const { plan } = await lab.json("cert", "rotate-ca", ...given, "--stop-after", "trust", "--yes");
      expect(plan.warnings).toMatchObject([{ code: "CA_MISSES_NODE", host: lab.address(2) }]);
      const refused = await lab.slipway("apply", "-f", lab.fileOf([1, 3], [2]), "--yes");
      expect(refused.stderr).toContain("finish it with `slipway cert rotate-ca` first");
      await lab.json("apply", "-f", lab.fileOf([1], [2, 3]), "--yes");
      expect(new X509Certificate(await lab.onHost(3, `cat ${KUBELET}`)).issuer).toBe("CN=intermediate");
      await lab.json("backup", "--unencrypted", "--to", midway);
    },
  );

  test("the rotation ends without that worker, which status reports and cert renew brings back", LONG, async () => {
    await lab.json("cert", "rotate-ca", "--yes");
    expect(isOwn(await check.caOf(1))).toBe(true);
    await lab.power("start", 2);
    expect(JSON.parse((await lab.slipway("status", "--json")).stdout).problems).toContainEqual(
      expect.objectContaining({ code: "CA_OUTDATED", host: lab.address(2) }),
    );
    await lab.json("cert", "renew", "--yes");
    await check.expectOnly(await check.caOf(1), 1, 2, 3);
    await eventually(() => lab.expectReadyNodes(1, 2, 3));
    await check.expectNewService("after-return", 2);
    const again = await lab.json("cert", "rotate-ca", "--ca-cert", own.certFile, "--ca-key", own.keyFile, "--yes");
    expect(again.plan.steps).toEqual([]);
  });

  test("a backup from the middle of the rotation restores, with the CA that signed then", LONG, async () => {
    await lab.json("restore", "--from", midway, "--yes");
    const ca = await check.caOf(1);
    expect(isOwn(ca)).toBe(true);
    await check.expectOnly(ca, 1, 2, 3);
    await lab.expectReadyNodes(1, 2, 3);
  });

  test("a cluster whose CA has expired works again after a rotation", LONG, async () => {
    const expire = `openssl x509 -in ${PKI}/ca.crt -key ${PKI}/ca.key -days 0`;
    const expired = await lab.onHost(1, expire);
    for (const number of [1, 2, 3])
      await lab.onHost(
        number,
        `echo '${expired}' >${PKI}/ca.crt
        sed -i 's|certificate-authority-data: .*|certificate-authority-data: ${btoa(expired)}|' /etc/kubernetes/*.conf`,
      );
    // Connections that are open would go on working.
    await lab.power("stop", 1, 2, 3);
    await lab.power("start", 1, 2, 3);
    expect((await lab.slipway("status")).stderr).toContain("run `slipway cert rotate-ca`");
    await lab.json("cert", "rotate-ca", "--yes");
    const ca = await check.caOf(1);
    expect(Date.parse(new X509Certificate(ca).validTo)).toBeGreaterThan(Date.now());
    await check.expectOnly(ca, 1, 2, 3);
    await check.expectNewService("after-expiry", 3);
  });
});
