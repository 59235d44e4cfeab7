import { execFileSync } from "node:child_process";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { buffer } from "node:stream/consumers";
import { gzipSync } from "node:zlib";
import { DEBIAN_PACKAGES } from "../../deploy/base-image/debian-programs.js";
import type { Versions } from "../../deploy/base-image/versions.js";
import { sha256 } from "../../lib/digest.js";
import { MEDIA_TYPES } from "../../lib/images/documents.js";
import { tarOf } from "../../lib/images/tar.js";
import { UpstreamSites } from "./upstream-sites.js";

export const bytesOf = (entry) => (entry.file ? readFileSync(entry.file) : Buffer.from(entry.text));

const DOCKER_TYPES = {
  index: "application/vnd.docker.distribution.manifest.list.v2+json",
  manifest: "application/vnd.docker.distribution.manifest.v2+json",
  config: "application/vnd.docker.container.image.v1+json",
  layer: "application/vnd.docker.image.rootfs.diff.tar.gzip",
};

/** Slipway carries none of them. An amd64 host could run the first two, and an arm64 host the third. */
const OTHER_PLATFORMS = [
  { os: "windows", architecture: "amd64", "os.version": "10.0.20348.4529" },
  { os: "linux", architecture: "386" },
  { os: "linux", architecture: "arm", variant: "v7" },
  { os: "linux", architecture: "ppc64le" },
  { os: "linux", architecture: "s390x" },
];

const EMPTY_LAYER = gzipSync(Buffer.alloc(1024));

const github = (project, version) => `github.com/${project}/releases/download/v${version}`;

/** A Debian package of these entries, as deb(5) describes it. */
async function debianPackage(entries) {
  const packed = async (files) => execFileSync("xz", ["-0"], { input: await buffer(tarOf(files)), maxBuffer: 2 ** 28 });
  const members = {
    "debian-binary": Buffer.from("2.0\n"),
    // The odd size has to be padded.
    "control.tar.gz": Buffer.from("odd"),
    "data.tar.xz": await packed(entries),
  };
  const framed = Object.entries(members).flatMap(([name, content]) => {
    const header = `${name.padEnd(16)}${"0".padEnd(12)}0     0     100644  ${String(content.length).padEnd(10)}\`\n`;
    return [Buffer.from(header), content, Buffer.from("\n".repeat(content.length % 2))];
  });
  return Buffer.concat([Buffer.from("!<arch>\n"), ...framed]);
}

/** Stands in for the makers' sites and registries: their paths, indexes and checksum files, with other content. */
export class UpstreamMirror extends UpstreamSites {
  write(path, content) {
    mkdirSync(dirname(join(this.folder, path)), { recursive: true });
    writeFileSync(join(this.folder, path), content);
  }

  async tarball(path, suffix, entries, isNamed = true) {
    const content = gzipSync(await buffer(tarOf(entries)), { level: 1 });
    this.write(path, content);
    this.write(`${path}.${suffix}`, isNamed ? `${sha256(content)}  ${basename(path)}\n` : sha256(content));
  }

  /** Debian's archive, in which the package keepalived has all of these entries, and its libraries' packages none. */
  async addDebianPrograms(architectures, entriesFor) {
    const [top, empty, sums] = ["ftp.debian.org/debian", await debianPackage({}), []];
    for (const arch of architectures) {
      const own = await debianPackage(entriesFor(arch));
      const stanzas = DEBIAN_PACKAGES.map((name) => {
        const [path, content] = [
          `pool/main/${name}/${name}_1.0~rc+b1_${arch}.deb`,
          name === "keepalived" ? own : empty,
        ];
        this.write(`${top}/${path}`, content);
        return `Package: ${name}\nVersion: 1:1.0~rc+b1\nFilename: ${path}\nSHA256: ${sha256(content)}\n`;
      });
      const [path, index] = [`main/binary-${arch}/Packages.gz`, gzipSync(stanzas.join("\n"))];
      this.write(`${top}/dists/trixie/${path}`, index);
      sums.push(` ${sha256(index)} ${String(index.length).padStart(8)} ${path}\n`);
    }
    this.write(`${top}/dists/trixie/Release`, `Codename: trixie\nSHA256:\n${sums.join("")}`);
  }

  /** `programs` are entries by name, and `own` gives those that differ by architecture. */
  async addReleases(versions: Versions, architectures, programs, own = (_architecture) => ({})) {
    const { kubernetes: version, runc, containerd, cni, crictl, registry, helm } = versions;
    this.write(`dl.k8s.io/release/stable-${version.replace(/\.\d+$/, "")}.txt`, `v${version}`);
    const runcSums = [];
    for (const arch of architectures) {
      const all = { ...programs, ...own(arch) };
      const pick = (prefix, ...names) => Object.fromEntries(names.map((name) => [prefix + name, all[name]]));
      for (const name of ["kubeadm", "kubelet", "kubectl"]) {
        this.write(`dl.k8s.io/release/v${version}/bin/linux/${arch}/${name}`, bytesOf(all[name]));
        this.write(`dl.k8s.io/release/v${version}/bin/linux/${arch}/${name}.sha256`, sha256(bytesOf(all[name])));
      }
      this.write(`${github("opencontainers/runc", runc)}/runc.${arch}`, bytesOf(all.runc));
      runcSums.push(`${sha256(bytesOf(all.runc))}  runc.${arch}`);
      await this.tarball(
        `${github("containerd/containerd", containerd)}/containerd-static-${containerd}-linux-${arch}.tar.gz`,
        "sha256sum",
        pick("bin/", "containerd", "containerd-shim-runc-v2", "ctr"),
      );
      await this.tarball(
        `${github("containernetworking/plugins", cni)}/cni-plugins-linux-${arch}-v${cni}.tgz`,
        "sha256",
        { ...pick("./", "bridge", "host-local", "loopback", "portmap"), "./LICENSE": { text: "" } },
      );
      await this.tarball(
        `${github("kubernetes-sigs/cri-tools", crictl)}/crictl-v${crictl}-linux-${arch}.tar.gz`,
        "sha256",
        pick("", "crictl"),
        false,
      );
      await this.tarball(
        `${github("distribution/distribution", registry)}/registry_${registry}_linux_${arch}.tar.gz`,
        "sha256",
        pick("", "registry"),
        false,
      );
      await this.tarball(`get.helm.sh/helm-v${helm}-linux-${arch}.tar.gz`, "sha256sum", pick(`linux-${arch}/`, "helm"));
    }
    const signed = [
      "-----BEGIN PGP SIGNED MESSAGE-----",
      "Hash: SHA256",
      "",
      `${sha256("")}  runc.tar.xz`,
      ...runcSums,
    ];
    this.write(
      `${github("opencontainers/runc", runc)}/runc.sha256sum`,
      [...signed, "-----BEGIN PGP SIGNATURE-----"].join("\n"),
    );
  }

  addFlannelManifest({ flannel }: Versions, text) {
    this.write(`${github("flannel-io/flannel", flannel)}/kube-flannel.yml`, text);
  }

  /**
   * The same layers under each architecture, in an index that also has other platforms. registry.k8s.io has Docker's
   * media types. The others have what BuildKit pushes: OCI's, and an attestation for each image. Gives its digest.
   */
  addImage(name, { manifests, blobs, digest }, architectures = ["amd64"]) {
    const [, registry, repository, tag] = /^([^/]+)\/(.+):(.+)$/.exec(name);
    const types = registry === "registry.k8s.io" ? DOCKER_TYPES : MEDIA_TYPES;
    const put = (kind, mediaType, content, reference = `sha256:${sha256(content)}`) => {
      this.write(`${registry}/v2/${repository}/${kind}/${reference}`, content);
      return { mediaType, digest: reference, size: Buffer.byteLength(content) };
    };
    const putImage = (platform, settings, layers) => {
      const config = put("blobs", types.config, JSON.stringify({ ...settings, ...platform }));
      const text = JSON.stringify({ ...manifest, mediaType: types.manifest, config, layers });
      return { ...put("manifests", types.manifest, text), platform };
    };
    const attestationOf = ({ digest: subject }) => ({
      ...putImage({ os: "unknown", architecture: "unknown" }, {}, [
        put("blobs", "application/vnd.in-toto+json", JSON.stringify({ subject })),
      ]),
      annotations: { "vnd.docker.reference.type": "attestation-manifest", "vnd.docker.reference.digest": subject },
    });
    const manifest = JSON.parse(manifests[digest].text);
    const settings = JSON.parse(blobs[manifest.config.digest].text);
    const layers = manifest.layers.map((layer) => put("blobs", types.layer, bytesOf(blobs[layer.digest])));
    const images = [
      ...OTHER_PLATFORMS.map((platform) => putImage(platform, settings, [put("blobs", types.layer, EMPTY_LAYER)])),
      ...architectures.map((architecture) => putImage({ os: "linux", architecture }, settings, layers)),
    ];
    const entries = [...images, ...(types === MEDIA_TYPES ? images.map(attestationOf) : [])];
    const index = JSON.stringify({ schemaVersion: 2, mediaType: types.index, manifests: entries }, undefined, 3);
    put("manifests", types.index, index, tag);
    return put("manifests", types.index, index).digest;
  }
}
