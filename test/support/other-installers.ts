// Clusters that are laid out as sealer, sealos and Kubespray leave theirs, by those tools' sources. None of the tools is
// run. kubeadm, etcd, containerd and the registry are real. systemd-socket-proxyd stands in for lvscare, which needs IPVS,
// and for nginx. A script stands in for nerdctl, and a systemd unit for the container in which sealer runs its registry.

import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect } from "vitest";
import { parseAllDocuments, stringify } from "yaml";
import { registryFiles } from "../../lib/images/registry-files.js";
import { installByHand, installLikeSealer, sendFiles, under } from "./by-hand.js";
import { labSources } from "./lab-sources.js";
import { startOwnersEtcd } from "./owners-etcd.js";
import { eventually } from "./real-lab.js";

export const LVSCARE_ADDRESS = "10.103.97.2";
export const SEALER_ROOTFS = "/var/lib/sealer/data/my-cluster/rootfs";
export const KUBESPRAY_ETCD_PKI = "/etc/ssl/etcd/ssl";
/** Only the earlier tool's registry has this image. */
export const OLD_IMAGE = "shop/web:v1";

const write = (path, text) => `mkdir -p "$(dirname ${path})"; cat >${path} <<'END'\n${text}\nEND`;

/** A static pod that passes connections on to one master, and so is as stale as the real one once that master has left. */
function balancerPod(name, labels, listen, target) {
  const command = `exec chroot /host systemd-socket-activate --listen ${listen} /lib/systemd/systemd-socket-proxyd ${target}`;
  const container = {
    ...{ name, image: "registry.k8s.io/library/busybox:lab", command: ["sh", "-c", command] },
    ...{ securityContext: { privileged: true }, volumeMounts: [{ name: "host", mountPath: "/host" }] },
  };
  const volumes = [{ name: "host", hostPath: { path: "/" } }];
  const spec = { hostNetwork: true, terminationGracePeriodSeconds: 1, containers: [container], volumes };
  const pod = { apiVersion: "v1", kind: "Pod", metadata: { name, namespace: "kube-system", labels }, spec };
  return stringify(pod);
}

/** Restarts the workers' kubelets and all kube-proxy pods, and waits until both call the API through `balancer`. */
async function useBalancers(lab, master, workers, balancer) {
  await lab.useMaster(master);
  for (const number of workers) {
    await eventually(() => lab.onHost(number, `: </dev/tcp/${balancer.replace(":", "/")}`));
    await lab.onHost(number, "systemctl daemon-reload; systemctl restart kubelet");
  }
  await lab.kubectl("-n", "kube-system", "delete", "pod", "-l", "k8s-app=kube-proxy");
  for (const number of workers) {
    const clients = () => lab.onHost(number, `ss -Htnp state established dst ${balancer}`);
    await eventually(async () => expect(await clients()).toMatch(/(?=.*"kubelet")(?=.*"kube-proxy")/s));
  }
  await lab.kubectl("-n", "kube-system", "rollout", "status", "deployment/coredns", "--timeout=3m");
  await lab.kubectl("wait", "--for=condition=Ready", "-A", "pod", "--all", "--timeout=3m");
}

/** Runs the real registry, as the unit `unit`, on a store that has only OLD_IMAGE. */
async function startRegistry(lab, number, { unit, folder, config }) {
  const { parts, images } = await labSources("1.33.4");
  const [repository, tag] = OLD_IMAGE.split(":");
  const image = { ...images.find((each) => each.repository === "library/busybox"), repository, tag };
  await sendFiles(lab, number, { ...under(folder.slice(1), registryFiles(image)), "opt/old-registry": parts.registry });
  const settings = `version: 0.1\nstorage:\n  filesystem:\n    rootdirectory: ${folder}/registry\nhttp:\n  addr: :5000`;
  const service = `[Service]\nExecStart=/opt/old-registry serve ${config}\nRestart=always\n[Install]\nWantedBy=multi-user.target`;
  const files = [write(config, settings), write(`/etc/systemd/system/${unit}.service`, service)];
  await lab.onHost(number, [...files, `systemctl enable --now ${unit}`].join("\n"));
}

const trustRegistry = (name) =>
  write(
    `/etc/containerd/certs.d/${name}:5000/hosts.toml`,
    `server = "http://${name}:5000"\n[host."http://${name}:5000"]`,
  );

export async function layOutAsSealer(lab, master, workers) {
  const address = lab.address(master);
  const line = (ip, name) => `echo '${ip} ${name} #hostalias-set-by-sealer' >>/etc/hosts`;
  await installLikeSealer(lab, master, workers);
  await startRegistry(lab, master, {
    unit: "old-registry",
    folder: SEALER_ROOTFS,
    config: `${SEALER_ROOTFS}/etc/registry_config.yml`,
  });
  const nerdctl = `#!/bin/sh
    systemctl is-enabled --quiet old-registry || exit 1
    if [ "$1" = rm ]; then exec systemctl disable --now old-registry; fi
    echo '[{"Mounts": [{"Source": "${SEALER_ROOTFS}/certs"}, {"Source": "${SEALER_ROOTFS}/registry"}]}]'`;
  await lab.onHost(
    master,
    [
      write("/usr/bin/nerdctl", nerdctl),
      "chmod +x /usr/bin/nerdctl",
      line(address, "sea.hub"),
      trustRegistry("sea.hub"),
    ].join("\n"),
  );
  for (const number of workers) {
    const pods = Object.entries({ "kube-lvscare": 6443, "reg-lvscare": 5000 }).map(([name, port]) =>
      write(
        `/etc/kubernetes/manifests/${name}.yaml`,
        balancerPod(name, {}, `${LVSCARE_ADDRESS}:${port === 5000 ? 5001 : port}`, `${address}:${port}`),
      ),
    );
    const names = [
      // IPVS holds no port, so neither may its stand-in hold the registry's.
      `iptables -t nat -A OUTPUT -d ${LVSCARE_ADDRESS} -p tcp --dport 5000 -j DNAT --to ${LVSCARE_ADDRESS}:5001`,
      `hosts=$(grep -v set-by-sealer /etc/hosts); echo "$hosts" >/etc/hosts`,
      ...["apiserver.cluster.local", "sea.hub"].map((name) => line(LVSCARE_ADDRESS, name)),
    ];
    await lab.onHost(
      number,
      [`ip address add ${LVSCARE_ADDRESS}/32 dev lo`, ...pods, ...names, trustRegistry("sea.hub")].join("\n"),
    );
  }
  await useBalancers(lab, master, workers, `${LVSCARE_ADDRESS}:6443`);
}

export async function layOutAsSealos(lab, master, workers) {
  const address = lab.address(master);
  const names = (ip) => `printf '%s\\n' '${ip} apiserver.cluster.local' '${address} sealos.hub' >>/etc/hosts`;
  for (const number of [master, ...workers])
    await lab.onHost(number, [names(address), trustRegistry("sealos.hub"), "mkdir -p /var/lib/sealos/data"].join("\n"));
  await installByHand(lab, master, workers, { controlPlaneEndpoint: "apiserver.cluster.local:6443" });
  await startRegistry(lab, master, {
    unit: "registry",
    folder: "/var/lib",
    config: "/etc/registry/registry_config.yml",
  });
  await lab.onHost(master, write("/etc/image-cri-shim.yaml", "address: http://sealos.hub:5000"));
  for (const number of workers) {
    const pod = balancerPod("kube-sealos-lvscare", {}, `${LVSCARE_ADDRESS}:6443`, `${address}:6443`);
    const script = [
      `hosts=$(grep -v 'apiserver.cluster\\|sealos.hub' /etc/hosts); echo "$hosts" >/etc/hosts`,
      names(LVSCARE_ADDRESS),
    ];
    await lab.onHost(
      number,
      [
        `ip address add ${LVSCARE_ADDRESS}/32 dev lo`,
        write("/etc/kubernetes/manifests/kube-sealos-lvscare.yaml", pod),
        ...script,
      ].join("\n"),
    );
  }
  await useBalancers(lab, master, workers, `${LVSCARE_ADDRESS}:6443`);
}

/** containerd has mirrors in the form of Kubespray's older releases and of KubeKey, and no config_path. */
export async function layOutAsKubespray(lab, master, workers) {
  const address = lab.address(master);
  const etcd = await startOwnersEtcd(lab, [master], KUBESPRAY_ETCD_PKI);
  const [certFile, keyFile] = ["crt", "key"].map((end) => `${KUBESPRAY_ETCD_PKI}/client.${end}`);
  await sendFiles(
    lab,
    master,
    under(
      KUBESPRAY_ETCD_PKI.slice(1),
      Object.fromEntries(["client.crt", "client.key"].map((name) => [name, { file: join(etcd.pki, name) }])),
    ),
  );
  for (const number of [master, ...workers])
    await lab.onHost(number, "mkdir -p /etc/kubernetes/ssl; ln -s /etc/kubernetes/ssl /etc/kubernetes/pki");
  await installByHand(lab, master, workers, {
    controlPlaneEndpoint: `${address}:6443`,
    programs: "usr/local/bin",
    registry: 'registry.mirrors."docker.io".endpoint = ["https://mirror.example.com"]',
    cluster: {
      certificatesDir: "/etc/kubernetes/ssl",
      etcd: { external: { endpoints: etcd.endpoints, caFile: `${KUBESPRAY_ETCD_PKI}/ca.crt`, certFile, keyFile } },
    },
    certSANs: ["localhost", "127.0.0.1"],
  });
  for (const number of [master, ...workers]) {
    const flags = `--node-ip=${lab.address(number)} --kubeconfig=/etc/kubernetes/kubelet.conf --config=/etc/kubernetes/kubelet-config.yaml --node-labels=from=kubelet-env`;
    const unit =
      "[Service]\nEnvironmentFile=-/etc/kubernetes/kubelet.env\nExecStart=/usr/local/bin/kubelet $KUBELET_ARGS\nRestart=always\nRestartSec=2";
    const proxy = balancerPod("nginx-proxy", { "k8s-app": "kube-nginx" }, "127.0.0.1:6443", `${address}:6443`);
    await lab.onHost(
      number,
      `set -e; cd /etc/kubernetes; rm -r /usr/lib/systemd/system/kubelet.service*
       sed 's/^maxPods: .*/maxPods: 77/' /var/lib/kubelet/config.yaml >kubelet-config.yaml
       sed -i 's|server: .*|server: https://127.0.0.1:6443|' kubelet.conf
       ${write("kubelet.env", `KUBELET_ARGS="${flags}"`)}\n${write("/etc/systemd/system/kubelet.service", unit)}
       ${number === master ? "systemctl daemon-reload; systemctl restart kubelet" : write("manifests/nginx-proxy.yml", proxy)}`,
    );
  }
  // Kubespray points kube-proxy at each node's own proxy, and names the Service for DNS after CoreDNS.
  await lab.onHost(
    master,
    `set -e; export KUBECONFIG=/etc/kubernetes/admin.conf; k="kubectl -n kube-system"
     $k get configmap kube-proxy -o yaml | sed 's|server: https.*|server: https://127.0.0.1:6443|' | $k replace -f -
     dns=$($k get service kube-dns -o yaml | sed 's/^  name: kube-dns/  name: coredns/; /^  \\(uid\\|resourceVersion\\):/d')
     $k delete service kube-dns; echo "$dns" | $k create -f -`,
  );
  await useBalancers(lab, master, workers, "127.0.0.1:6443");
  return etcd;
}

/** Runs `import --from-cluster`, and saves its Clusterfile with the lab's image in place of the one that it names. */
export async function importLive(lab, master) {
  lab.env.LAB_PASSWORD = lab.ssh.passwd;
  const login = ["--user", lab.ssh.user, "--passwd-env", "LAB_PASSWORD"];
  const result = await lab.json("import", "--from-cluster", lab.address(master), "--cluster", "lab", ...login);
  const file = join(lab.home, "imported.yaml");
  writeFileSync(file, result.clusterfile.replace(`image: ${result.image}`, `image: ${lab.image}`));
  await lab.json("validate", "--strict", "-f", file);
  const [{ spec }, settings] = parseAllDocuments(result.clusterfile).map((document) => document.toJS());
  return { ...result, file, spec, settings };
}
