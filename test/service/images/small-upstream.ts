import { chooseVersions } from "../../../deploy/base-image/versions.js";
import { ADDON_IMAGES, UPSTREAM_PATHS } from "../../support/addon-files.js";
import { addSmallImage } from "./small-image.js";

export const VERSIONS = chooseVersions("1.34.3");
const PROGRAMS = `kubeadm kubelet kubectl runc containerd containerd-shim-runc-v2 ctr bridge host-local loopback portmap
  crictl registry helm`.split(/\s+/);
export const CONTROL_PLANE = [
  ...["coredns/coredns:v1.12.1", "etcd:3.6.14-0", "pause:3.10.1"],
  ...["apiserver", "controller-manager", "proxy", "scheduler"].map((name) => `kube-${name}:v1.34.3`),
];

/** Puts every part of a base image but its pod network on the mirror, each a few bytes long. */
export async function addSmallParts(mirror, architectures) {
  const programsFor = (arch) => Object.fromEntries(PROGRAMS.map((name) => [name, { text: `${name} for ${arch}` }]));
  await mirror.addReleases(VERSIONS, architectures, {}, programsFor);
  await mirror.addDebianPrograms(architectures, (arch) => ({
    "usr/bin/igzip": { text: `igzip for ${arch}` },
    "usr/sbin/keepalived": { text: `keepalived for ${arch}` },
    "etc/keepalived/keepalived.config-opts": { text: "--enable-snmp" },
  }));
  const tools = { "usr/sbin/xtables-legacy-multi": { text: "iptables" }, "usr/sbin/conntrack": { text: "conntrack" } };
  for (const name of CONTROL_PLANE) await addSmallImage(mirror, `registry.k8s.io/${name}`, architectures, tools);
  const proxy = { "usr/local/sbin/haproxy": { text: "proxy" } };
  await addSmallImage(mirror, "docker.io/library/haproxy:3.0", architectures, proxy);
}

/** Puts the add-ons' files on the mirror, and small container images under the names that they use. */
export async function addAddons(mirror, files) {
  for (const [name, path] of Object.entries(UPSTREAM_PATHS)) mirror.write(path, files[name]);
  for (const name of Object.values(ADDON_IMAGES).flat()) await addSmallImage(mirror, name);
}
