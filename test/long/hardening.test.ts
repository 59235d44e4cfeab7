import { X509Certificate } from "node:crypto";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { inOrder } from "../support/in-order.js";
import { describeInLab, eventually, RealLab } from "../support/real-lab.js";

const AUDIT_LOG = "/var/log/kubernetes/audit/audit.log";
const AUDIT_POLICY = "/etc/kubernetes/slipway/audit-policy.yaml";
const BUSYBOX = "sea.hub:5000/library/busybox:lab";

/** The certificate that a kubelet shows to a client which calls it by address. openssl fails unless it verifies. */
async function verifiedKubelet(lab: RealLab, number: number) {
  const address = lab.address(number);
  const trust = `-CAfile /etc/kubernetes/pki/ca.crt -verify_ip ${address} -verify_return_error`;
  const call = `openssl s_client -connect ${address}:10250 ${trust} </dev/null | openssl x509`;
  return new X509Certificate(await lab.onHost(number, call));
}

const apiServerFlags = (lab: RealLab, number: number) =>
  lab.onHost(number, "tr '\\0' '\\n' </proc/$(pgrep -x kube-apiserver)/cmdline");

const openControls = ({ controls, unmet }) => controls.filter(({ id }) => unmet.includes(id));
const stateOf = ({ controls }, number) => controls.find(({ id }) => id === number).state;

describeInLab("a new cluster is hardened, on real hosts", () => {
  let lab: RealLab;
  beforeAll(async () => {
    lab = new RealLab();
    await lab.up(3);
  });
  afterAll(() => lab.down());
  inOrder();

  test("with no line in the file, the API server verifies kubelets that have only their own names", async () => {
    await lab.json("apply", "-f", lab.fileOf([1], [2]), "--yes");
    await lab.useMaster(1);
    expect(await apiServerFlags(lab, 1)).toContain("--kubelet-certificate-authority=/etc/kubernetes/pki/ca.crt");
    for (const number of [1, 2]) {
      const { subjectAltName, keyUsage } = await verifiedKubelet(lab, number);
      expect(subjectAltName).toBe(`DNS:host${number}, IP Address:${lab.address(number)}`);
      expect(keyUsage).toEqual(["1.3.6.1.5.5.7.3.1"]);
    }
    await lab.expectPodNetwork(2);
    const modes = "stat -c %a /var/lib/kubelet/{config.yaml,pki/kubelet.key} /etc/systemd/system/kubelet.service";
    expect(await lab.onHost(2, modes)).toBe("600\n600\n600\n");
  });

  test("the audit log has a Secret's creation, and not its content", async () => {
    await lab.kubectl("create", "secret", "generic", "till", "--from-literal=pin=tangerine-4711");
    const events = (await lab.onHost(1, `grep -F '"name":"till"' ${AUDIT_LOG}`)).trim().split("\n");
    expect(events.map((line) => JSON.parse(line))).toMatchObject([
      { verb: "create", level: "Metadata", user: { username: "kubernetes-admin" } },
    ]);
    const log = await lab.onHost(1, `cat ${AUDIT_LOG}`);
    for (const text of ["tangerine-4711", btoa("tangerine-4711"), "requestObject"])
      expect(log.includes(text)).toBe(false);
    expect(await lab.onHost(1, `stat -c %a ${AUDIT_LOG}`)).toBe("600\n");
  });

  test("security check passes what the profile promises, and sees what is changed on a host", async () => {
    const report = await lab.json("security", "check");
    expect(report.profile).toBe("hardened");
    expect(openControls(report)).toEqual([]);
    expect(["1.2.1", "4.2.13", "5.2.2"].map((id) => stateOf(report, id))).toEqual(["fail", "fail", "fail"]);
    await lab.onHost(2, "chmod 644 /etc/kubernetes/kubelet.conf");
    const { code, stdout } = await lab.slipway("security", "check", "--check");
    expect(stdout).toContain(`${lab.address(2)}: /etc/kubernetes/kubelet.conf has mode 644`);
    expect(code).toBe(4);
    await lab.onHost(2, "chmod 600 /etc/kubernetes/kubelet.conf");
  });

  test("a lost certificate and a lost audit policy are drift, which apply repairs", async () => {
    await lab.onHost(2, "rm /var/lib/kubelet/pki/kubelet.{crt,key} && systemctl restart kubelet");
    await lab.onHost(1, `rm ${AUDIT_POLICY}`);
    await eventually(() =>
      expect(lab.kubectl("get", "--raw", "/api/v1/nodes/host2/proxy/healthz")).rejects.toThrow("x509"),
    );
    expect((await lab.json("status")).drift).toMatchObject([
      { action: "harden-node", host: lab.address(1), detail: AUDIT_POLICY },
      { action: "harden-node", host: lab.address(2), detail: "the kubelet's serving certificate" },
    ]);
    await lab.json("apply", "-f", lab.fileOf([1], [2]), "--yes");
    expect(await lab.kubectl("get", "--raw", "/api/v1/nodes/host2/proxy/healthz")).toBe("ok");
    await lab.onHost(1, `test -s ${AUDIT_POLICY}`);
  });

  test("cert renew renews every kubelet's certificate, and status warns before they expire", async () => {
    await lab.json("cert", "renew", "--lifetime", "20d", "--yes");
    for (const number of [1, 2]) {
      const { validTo } = await verifiedKubelet(lab, number);
      expect(Math.round((Date.parse(validTo) - Date.now()) / 86_400_000)).toBe(20);
    }
    expect((await lab.json("status")).problems).toContainEqual(
      expect.objectContaining({
        code: "CERTIFICATE_EXPIRING",
        host: lab.address(2),
        message: expect.stringContaining("kubelet-serving"),
      }),
    );
  });

  test("another installation restores it onto a wiped master, and finds it hardened and without drift", async () => {
    const backup = join(lab.home, "backup.tar.gz");
    await lab.json("backup", "--to", backup, "--unencrypted");
    await lab.power("wipe", 1);
    const newcomer = await lab.newcomer();
    await newcomer.json("restore", "--from", backup, "-f", lab.fileOf([1], [2]), "--yes");
    await lab.useMaster(1);
    await verifiedKubelet(lab, 1);
    await lab.onHost(1, `test -s ${AUDIT_LOG}`);
    expect((await newcomer.json("plan", "-f", lab.fileOf([1], [2]))).changes).toEqual([]);

    await newcomer.json("apply", "-f", lab.fileOf([1, 3], [2]), "--yes");
    await verifiedKubelet(lab, 3);
    expect(openControls(await newcomer.json("security", "check"))).toEqual([]);
  });
});

describeInLab("a cluster of Kubernetes 1.22 on Docker is hardened later, on a real host", () => {
  let lab: RealLab;
  beforeAll(async () => {
    lab = new RealLab("debian12");
    await lab.up(1, ["--kubernetes", "1.22.4", "--docker"]);
  });
  afterAll(() => lab.down());
  inOrder();

  const fileOf = (profile = undefined) => lab.fileOf([1], [], { security: { profile } });
  const runAsRoot = (namespace) =>
    lab.kubectl("run", "root", "-n", namespace, `--image=${BUSYBOX}`, "--dry-run=server");

  test("a cluster without a profile keeps none when the file names none", async () => {
    await lab.json("apply", "-f", fileOf("none"), "--yes");
    await lab.useMaster(1);
    expect(await apiServerFlags(lab, 1)).not.toContain("--audit-log-path");
    expect(await lab.json("status", "-f", fileOf())).toMatchObject({ problems: [], drift: [] });
    const report = await lab.json("security", "check");
    expect(report.unmet).toEqual(expect.arrayContaining(["1.2.5", "1.2.16", "4.1.9", "4.2.9"]));
  });

  test("one line makes it restricted, with the system's pods still working", async () => {
    await lab.json("apply", "-f", fileOf("restricted"), "--yes");
    await eventually(() => expect(runAsRoot("default")).rejects.toThrow("allowPrivilegeEscalation"));
    await lab.kubectl("label", "namespace", "default", "pod-security.kubernetes.io/enforce=privileged");
    await verifiedKubelet(lab, 1);
    await lab.expectPodNetwork(1);
    await lab.onHost(1, `grep -q '"resource":"namespaces"' ${AUDIT_LOG}`);
    expect(openControls(await lab.json("security", "check"))).toEqual([]);
  });

  test("removing the line weakens nothing, and delete leaves the host as it was", async () => {
    expect(await lab.json("status", "-f", fileOf())).toMatchObject({ drift: [] });
    await lab.json("delete", "--yes");
    await lab.expectAsBefore(1);
    await lab.onHost(1, `test -s ${AUDIT_LOG}`);
  });
});

describeInLab("a hardened cluster becomes restricted, on a real host", () => {
  let lab: RealLab;
  beforeAll(async () => {
    lab = new RealLab();
    await lab.up(1);
  });
  afterAll(() => lab.down());
  inOrder();

  const restricted = () => lab.fileOf([1], [], { security: { profile: "restricted" } });

  test("repair brings back an API server that has lost its audit policy", async () => {
    await lab.json("apply", "-f", lab.fileOf([1], []), "--yes");
    await lab.useMaster(1);
    await lab.onHost(1, `rm ${AUDIT_POLICY} && kill -KILL $(pgrep -x kube-apiserver)`);
    expect((await lab.slipway("status")).stderr).toContain(`${AUDIT_POLICY} is missing`);
    await lab.json("repair", "--yes");
    await lab.expectReadyNodes(1);
  });

  test("the change stops while pods run that the profile would refuse", async () => {
    const overrides = `--overrides=${JSON.stringify({ spec: { tolerations: [{ operator: "Exists" }] } })}`;
    await lab.kubectl("create", "namespace", "shop");
    await eventually(() =>
      lab.kubectl("run", "till", "-n", "shop", `--image=${BUSYBOX}`, overrides, "--", "sleep", "1d"),
    );
    const { code, stdout, stderr } = await lab.slipway("apply", "-f", restricted(), "--yes");
    expect(stdout + stderr).toContain("would refuse pods that run in shop");
    expect(code).not.toBe(0);
    expect(await apiServerFlags(lab, 1)).not.toContain("admission-control-config-file");
  });

  test("once their namespace has a level of its own, the others refuse such pods", async () => {
    await lab.kubectl("label", "namespace", "shop", "pod-security.kubernetes.io/enforce=baseline");
    await lab.json("apply", "-f", restricted(), "--yes");
    const tryIn = (namespace) => lab.kubectl("run", "root", "-n", namespace, `--image=${BUSYBOX}`, "--dry-run=server");
    await tryIn("shop");
    await expect(tryIn("default")).rejects.toThrow("violates PodSecurity");
    const report = await lab.json("security", "check");
    expect(openControls(report)).toEqual([]);
    expect(["5.2.2", "5.2.7"].map((id) => stateOf(report, id))).toEqual(["pass", "manual"]);
    expect(await lab.json("status")).toMatchObject({ drift: [] });
  });
});
