import { afterAll, beforeAll, expect, test } from "vitest";
import { renderScript } from "../../lib/hosts/render-script.js";
import { HostShell } from "../support/host-shell.js";
import { describeInLab, RealLab } from "../support/real-lab.js";

const ROOTFS = "/var/lib/sealer/data/lab/rootfs";
const FILES = "/opt/cni /etc/sysctl.d/k8s.conf /etc/systemd/system/{,*/}kubelet.service* /usr/bin/kube*";

// A stand-in for sealer's docker.sh, which runs its init-kube.sh. It writes the files that those scripts write.
const DOCKER_SCRIPT = `
  for name in kubeadm kubelet kubectl kubelet-pre-start.sh; do echo program >/usr/bin/$name; done
  mkdir -p /opt/cni/bin /etc/systemd/system/kubelet.service.d
  touch /opt/cni/bin/bridge /etc/systemd/system/kubelet.service.d/10-kubeadm.conf
  echo net.ipv4.ip_forward=1 >/etc/sysctl.d/k8s.conf
  printf '%s\\n' [Service] ExecStart=/usr/bin/kubelet [Install] WantedBy=multi-user.target >/etc/systemd/system/kubelet.service
  systemctl enable kubelet`;

describeInLab("what the scripts of sealer's images leave, on a host with no cluster", () => {
  let lab: RealLab;
  let shell: HostShell;
  const sh = (script: string) => lab.succeeds(shell.run(script));
  const left = () => sh(`shopt -s nullglob; find ${FILES} 2>/dev/null; true`);
  const run = (name: string, has_optional_scripts = false) => {
    const variables = { rootfs: ROOTFS, image_env: ["A=b"], runtime: "docker", socket: "/x", has_optional_scripts };
    return sh(renderScript(`services/host-agent/scripts/${name}-container-runtime.sh`, variables));
  };
  beforeAll(async () => {
    lab = new RealLab();
    Object.assign(lab, await lab.outsideJson("lab", "up", "--hosts", "1"));
    shell = new HostShell(lab);
    await sh(
      `mkdir -p /var/lib/slipway ${ROOTFS}/scripts; cat >${ROOTFS}/scripts/docker.sh <<'END'\n${DOCKER_SCRIPT}\nEND`,
    );
    await sh(`printf '%s\\n' version=1 cluster=lab id=c rootfs=${ROOTFS} >/var/lib/slipway/owner`);
  });
  afterAll(async () => {
    await shell.close();
    await lab.down();
  });

  test("a host that is rolled back before kubeadm ran loses them, and keeps the owner's plugin", async () => {
    await sh("mkdir -p /opt/cni/bin; touch /opt/cni/bin/owners");
    const before = await left();
    await run("ensure");
    expect(await sh("systemctl is-enabled kubelet")).toBe("enabled\n");
    await run("remove");
    expect(await left()).toBe(before);
  });

  test("a host that sealer itself set up loses them too", async () => {
    await sh("rm -rf /opt/cni /var/lib/slipway/claims");
    await sh(`bash ${ROOTFS}/scripts/docker.sh; printf adopted >/var/lib/slipway/runtime`);
    await run("remove", true);
    expect(await left()).toBe("");
  });

  test("such a host keeps a plugin that sealer's images do not bring", async () => {
    await sh(`bash ${ROOTFS}/scripts/docker.sh; touch /opt/cni/bin/owners; printf adopted >/var/lib/slipway/runtime`);
    await run("remove", true);
    expect(await left()).toBe("/opt/cni\n/opt/cni/bin\n/opt/cni/bin/owners\n");
  });
});
