import { afterAll, beforeAll, expect, test } from "vitest";
import { recipeCodec } from "../../lib/contracts/codecs.js";
import type { HostNetwork } from "../../lib/contracts/types.js";
import {
  hostNetworkVersion,
  type NetworkSettings,
  POD_RESOLVER,
  parseHostNetwork,
  READ_HOST_NETWORK,
  renderEnsureHostNetwork,
  renderRemoveHostNetwork,
} from "../../lib/hosts/host-network.js";
import { renderCode, renderScript } from "../../lib/hosts/render-script.js";
import { HostShell } from "../support/host-shell.js";
import { inOrder } from "../support/in-order.js";
import { describeInLab, eventually, RealLab } from "../support/real-lab.js";

const STATE = "/var/lib/slipway";
const PROXY = "http://198.18.0.1:3128";
const API_LINE = "127.0.0.1 apiserver.cluster.local # slipway:api";
const RESOLVED = "/run/systemd/resolve/resolv.conf";
const RECIPE = recipeCodec.create({
  containerRuntime: "containerd",
  hostAliases: [{ address: "198.18.0.200", names: ["nfs.lab"] }],
});

// It takes its arguments as the real units do, and notes what /etc/hosts held when it started.
const STAND_IN_UNIT = `[Unit]
StartLimitIntervalSec=0
[Service]
EnvironmentFile=-/var/lib/kubelet/kubeadm-flags.env
ExecStart=/bin/sh -c 'cp /etc/hosts /var/log/hosts-at-start; sleep infinity; :' - $KUBELET_KUBEADM_ARGS
[Install]
WantedBy=multi-user.target`;

describeInLab("a node's names, resolver and proxy, with stand-ins for its kubelet and containerd", () => {
  let lab: RealLab;
  let shell: HostShell;
  let ownersHosts: string;
  const sh = (script: string): Promise<string> => lab.succeeds(shell.run(script));
  const ensure = (more: Partial<NetworkSettings> = {}): Promise<string> => {
    const settings = { exemptions: ["sea.hub"], nameServers: [], containerdRestarts: [], kubeletRestarts: [], ...more };
    return sh(renderEnsureHostNetwork(RECIPE, { address: lab.address(1), nodeName: "host1" }, settings));
  };
  const facts = async (): Promise<HostNetwork> => {
    const lines = (await sh(renderScript(READ_HOST_NETWORK, { address: lab.address(1) }))).split("\n");
    return parseHostNetwork((name) =>
      lines.filter((line) => line.startsWith(`${name}=`)).map((line) => line.slice(name.length + 1)),
    );
  };
  const processOf = (unit: string): Promise<string> => sh(`systemctl show -p MainPID --value ${unit}`);
  const expectPodResolver = (content: string): Promise<void> =>
    eventually(async () => expect(await sh(`cat ${POD_RESOLVER}`)).toBe(content));

  inOrder();
  beforeAll(async () => {
    lab = new RealLab();
    await lab.upHosts(["ubuntu-like"]);
    shell = new HostShell(lab);
    ownersHosts = await sh("cat /etc/hosts");
    // As the last release left a node.
    await sh(`mkdir -p ${STATE} /var/lib/kubelet; echo id=c >${STATE}/owner; echo '${API_LINE}' >>/etc/hosts
      echo 'KUBELET_KUBEADM_ARGS="--node-ip=${lab.address(1)}"' >/var/lib/kubelet/kubeadm-flags.env
      echo 'resolvConf: ${RESOLVED}' >/var/lib/kubelet/config.yaml; touch ${STATE}/joined
      tee /etc/systemd/system/{kubelet,containerd}.service <<'END'\n${STAND_IN_UNIT}\nEND
      systemctl enable --now kubelet containerd`);
  });
  afterAll(async () => {
    await shell.close();
    await lab.down();
  });

  test("Slipway's scripts have no proxy, and the owner's get theirs back, also from a nested script", async () => {
    const show = "for name in $(compgen -e | grep -i _proxy$ | sort); do echo $name=$(printenv $name); done";
    const hook = renderCode(`${show}; echo hook:; run_user_script '${show}'`, {
      ...{ rootfs: "/", image_env: ["NO_PROXY=.corp"], member_addresses: "198.18.0.9" },
    });
    await ensure();
    const login = `export https_proxy='http://me:a b@proxy:1' no_proxy=mine ALL_PROXY=socks5://proxy`;
    const ours = `sea.hub,${lab.address(1)},198.18.0.9`;
    expect((await sh(`${login}\n${renderCode('bash -c "$hook"', { hook })}`)).split("\n")).toEqual([
      ...["hook:", "ALL_PROXY=socks5://proxy", `NO_PROXY=.corp,${ours}`],
      ...["https_proxy=http://me:a b@proxy:1", `no_proxy=mine,${ours}`, ""],
    ]);
  });

  test("a node of the last release is set up with no restart, and keeps its name through a renaming", async () => {
    const before = [await processOf("kubelet"), await processOf("containerd")];
    await ensure();
    expect([await processOf("kubelet"), await processOf("containerd")]).toEqual(before);
    expect(await facts()).toMatchObject({ version: hostNetworkVersion(), resolver: "host", pinnedName: "host1" });
    expect((await shell.run("systemctl cat slipway-containerd")).code).not.toBe(0);
    await sh("hostname other");
    expect(await facts()).toMatchObject({ kubeletName: "other" });
    await ensure({ kubeletRestarts: [lab.address(1)] });
    expect(await facts()).toMatchObject({ kubeletName: "host1", resolver: "slipway", joinedAddress: lab.address(1) });
  });

  test("the cluster's names are back in /etc/hosts before the units start, and after any later rewrite", async () => {
    const all = `${ownersHosts}${API_LINE}\n198.18.0.200 nfs.lab # slipway:alias\n`;
    await shell.close();
    await lab.power("stop", 1);
    await lab.power("start", 1);
    shell = new HostShell(lab);
    await sh("systemctl is-system-running --wait || true");
    expect(await sh("cat /var/log/hosts-at-start")).toBe(all);
    await sh("sed -i /slipway/d /etc/hosts");
    await eventually(async () => expect(await sh("cat /etc/hosts")).toBe(all));
  });

  test("pods get the servers behind a stub, then whichever the host has, then others', then the host's address", async () => {
    const [own, lent] = ["nameserver 198.18.0.53\nsearch corp.example\n", "198.18.0.54"];
    expect(await sh("cat /etc/resolv.conf")).toContain("nameserver 127.0.0.53");
    expect(await sh(`grep ^nameserver ${POD_RESOLVER}`)).toBe("nameserver 198.18.0.1\n");
    await sh(`systemctl mask --now systemd-resolved; rm -f ${RESOLVED} /etc/resolv.conf
      printf 'nameserver 127.0.0.1\n${own}' >/etc/resolv.conf`);
    await expectPodResolver(own);
    await sh("echo 'search corp.example' >/etc/resolv.conf");
    await expectPodResolver(`nameserver ${lab.address(1)}\n`);
    await ensure({ nameServers: ["fd00::53", lent] });
    await ensure({ nameServers: ["198.18.0.55", lent] });
    await expectPodResolver(`nameserver ${lent}\n`);
    expect(await facts()).toMatchObject({ nameServers: [], borrowedNameServers: [lent] });
  });

  test("a resolver file that the owner has chosen stays the kubelet's", async () => {
    await sh(`echo 'resolvConf: "/etc/site.conf"' >/var/lib/kubelet/config.yaml; systemctl restart kubelet`);
    await eventually(async () => expect(await facts()).toMatchObject({ resolverFile: "/etc/site.conf" }));
  });

  test("units keep a proxy from systemd's environment or their own, with the cluster added to the owner's no_proxy", async () => {
    const ours = `sea.hub,${lab.address(1)}`;
    await sh(`systemctl set-environment HTTPS_PROXY=${PROXY} no_proxy=.corp
      printf '[Service]\nEnvironment=NO_PROXY=mirror.corp\n' >/etc/systemd/system/containerd.service.d/http-proxy.conf
      systemctl daemon-reload; systemctl restart kubelet containerd; systemctl restart kubelet`);
    const exempt = { kubeletExemptions: `.corp,${ours}`, containerdExemptions: `mirror.corp,${ours}` };
    await eventually(async () => expect(await facts()).toMatchObject(exempt));

    const restart = { exemptions: ["sea.hub", "198.18.0.7"], containerdRestarts: [lab.address(1)] };
    await ensure(restart);
    const restarted = await processOf("containerd");
    expect((await facts()).containerdExemptions).toContain("198.18.0.7");
    await ensure(restart);
    expect(await processOf("containerd")).toBe(restarted);
  });

  test.each([
    [
      "10.0.0.1",
      "10.0.0.11",
      "https://10.0.0.1:2379,10.0.0.1,10.0.0.1 110.0.0.1 10.0.0.12 10a0b0c1",
      "https://10.0.0.11:2379,10.0.0.11,10.0.0.11 110.0.0.1 10.0.0.12 10a0b0c1",
    ],
    [
      "fd00::1",
      "fd00::1:2",
      "https://[fd00::1]:2379 fd00::1a host: fd00::1",
      "https://[fd00::1:2]:2379 fd00::1a host: fd00::1:2",
    ],
  ])(
    "a move from %s to %s changes that address alone, also when it runs twice",
    async (former, address, before, after) => {
      const manifest = "/etc/kubernetes/manifests/etcd.yaml";
      const variables = { former, address, node_name: "host1", as_master: true, renewed: [] };
      const script = renderScript(["lib/hosts/network/kubelet.sh", "services/kube/scripts/move-node.sh"], variables);
      await sh(`mkdir -p /etc/kubernetes/manifests; echo '${before}' >${manifest}`);
      await sh(script);
      await sh(script);
      expect(await sh(`cat ${manifest}`)).toBe(`${after}\n`);
      expect((await facts()).joinedAddress).toBe(former);
    },
  );

  test("a lost drop-in shows, and a host that leaves keeps nothing", async () => {
    await sh("rm /etc/systemd/system/kubelet.service.d/zz-slipway-network.conf");
    expect((await facts()).version).toBe("");
    await sh(renderCode("set_hosts_lines api"));
    await sh(renderRemoveHostNetwork());
    await sh(renderRemoveHostNetwork());
    expect(await sh("cat /etc/hosts")).toBe(ownersHosts);
    const left = "find /etc/systemd /run -name '*slipway*'; systemctl list-units --all --no-legend 'slipway*'";
    expect(await sh(left)).toBe("");
  });
});
