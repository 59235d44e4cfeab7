import { once } from "node:events";
import { createReadStream, existsSync, mkdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { basename, dirname, join } from "node:path";
import { buffer } from "node:stream/consumers";
import { gzipSync } from "node:zlib";
import { sha256 } from "../../lib/digest/digest-of.js";
import { encodeIndex } from "../../lib/oci/documents.js";
import { tarOf } from "../../lib/tar/write-tar.js";

export const bytesOf = (entry) => (entry.file ? readFileSync(entry.file) : Buffer.from(entry.text));

/** Stands in for the makers' sites and registries: their paths and checksum files, with other content. */
export class UpstreamMirror {
  requests: string[] = [];
  /** Paths whose next download breaks off halfway. */
  breaking = new Set();
  /** Awaited before such a break. A client may discard what arrives together with it. */
  beforeBreak = async () => undefined;

  constructor(readonly folder) {}

  write(path, content) {
    mkdirSync(dirname(join(this.folder, path)), { recursive: true });
    writeFileSync(join(this.folder, path), content);
  }

  async tarball(path, suffix, entries, isNamed = true) {
    const content = gzipSync(await buffer(tarOf(entries)), { level: 1 });
    this.write(path, content);
    this.write(`${path}.${suffix}`, isNamed ? `${sha256(content)}  ${basename(path)}\n` : sha256(content));
  }

  /** `programs` are entries by name, and `own` gives those that differ by architecture. */
  async addReleases(version, architectures, programs, own = (_architecture) => ({})) {
    const [github, minor] = [(project, tag) => `github.com/${project}/releases/download/${tag}`, version.split(".")[1]];
    const runcSums = [];
    for (const arch of architectures) {
      const all = { ...programs, ...own(arch) };
      const pick = (prefix, ...names) => Object.fromEntries(names.map((name) => [prefix + name, all[name]]));
      for (const name of ["kubeadm", "kubelet", "kubectl"]) {
        this.write(`dl.k8s.io/release/v${version}/bin/linux/${arch}/${name}`, bytesOf(all[name]));
        this.write(`dl.k8s.io/release/v${version}/bin/linux/${arch}/${name}.sha256`, sha256(bytesOf(all[name])));
      }
      this.write(`${github("opencontainers/runc", "v1.3.3")}/runc.${arch}`, bytesOf(all.runc));
      runcSums.push(`${sha256(bytesOf(all.runc))}  runc.${arch}`);
      await this.tarball(
        `${github("containerd/containerd", "v1.7.29")}/containerd-static-1.7.29-linux-${arch}.tar.gz`,
        "sha256sum",
        pick("bin/", "containerd", "containerd-shim-runc-v2", "ctr"),
      );
      await this.tarball(
        `${github("containernetworking/plugins", "v1.8.0")}/cni-plugins-linux-${arch}-v1.8.0.tgz`,
        "sha256",
        { ...pick("./", "bridge", "host-local", "loopback", "portmap"), "./LICENSE": { text: "" } },
      );
      await this.tarball(
        `${github("kubernetes-sigs/cri-tools", `v1.${minor}.0`)}/crictl-v1.${minor}.0-linux-${arch}.tar.gz`,
        "sha256",
        pick("", "crictl"),
        false,
      );
      await this.tarball(
        `${github("distribution/distribution", "v2.8.3")}/registry_2.8.3_linux_${arch}.tar.gz`,
        "sha256",
        pick("", "registry"),
        false,
      );
      await this.tarball(`get.helm.sh/helm-v3.19.2-linux-${arch}.tar.gz`, "sha256sum", pick(`linux-${arch}/`, "helm"));
    }
    const signed = [
      "-----BEGIN PGP SIGNED MESSAGE-----",
      "Hash: SHA256",
      "",
      `${sha256("")}  runc.tar.xz`,
      ...runcSums,
    ];
    this.write(
      `${github("opencontainers/runc", "v1.3.3")}/runc.sha256sum`,
      [...signed, "-----BEGIN PGP SIGNATURE-----"].join("\n"),
    );
  }

  addFlannelManifest(text) {
    this.write("github.com/flannel-io/flannel/releases/download/v0.27.4/kube-flannel.yml", text);
  }

  /** The same layers under each architecture, in an index. Gives its digest. */
  addImage(name, { manifests, blobs, digest }, architectures = ["amd64"]) {
    const [, registry, repository, tag] = /^([^/]+)\/(.+):(.+)$/.exec(name);
    const put = (kind, content, reference = `sha256:${sha256(content)}`) => {
      this.write(`${registry}/v2/${repository}/${kind}/${reference}`, content);
      return { digest: reference, size: Buffer.byteLength(content) };
    };
    const manifest = JSON.parse(manifests[digest].text);
    for (const layer of manifest.layers) put("blobs", bytesOf(blobs[layer.digest]));
    const entries = architectures.map((architecture) => {
      const config = put("blobs", JSON.stringify({ ...JSON.parse(blobs[manifest.config.digest].text), architecture }));
      const own = put("manifests", JSON.stringify({ ...manifest, config: { ...manifest.config, ...config } }));
      return { mediaType: manifest.mediaType, ...own, platform: { os: "linux", architecture } };
    });
    const { bytes } = encodeIndex(entries);
    put("manifests", bytes, tag);
    return put("manifests", bytes).digest;
  }

  /** On loopback. It also acts as an HTTP proxy, since it ignores the host that a request names. */
  async serve() {
    const server = createServer((request, response) => {
      const path = new URL(request.url, "http://mirror").pathname.slice(1);
      const file = join(this.folder, path);
      this.requests.push([request.url, request.headers.range].filter(Boolean).join(" "));
      if (!existsSync(file)) return response.writeHead(404).end();
      const [size, start] = [statSync(file).size, Number(/\d+/.exec(request.headers.range ?? "0")[0])];
      response.writeHead(start ? 206 : 200, { "content-length": size - start });
      if (!this.breaking.delete(path)) return createReadStream(file, { start }).pipe(response);
      response.write(readFileSync(file).subarray(start, size / 2), () =>
        this.beforeBreak().finally(() => request.socket.end()),
      );
    });
    await once(server.listen(0, "127.0.0.1"), "listening");
    this.url = `http://127.0.0.1:${server.address().port}`;
    this.close = () => server.close().closeAllConnections();
    return this;
  }
}
