import { execFileSync } from "node:child_process";
import { readFileSync, rmSync, statSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { parseAllDocuments } from "yaml";
import { sha256 } from "../../../lib/digest.js";
import { ADDON_IMAGES, standInFiles, UPSTREAM_PATHS } from "../../support/addon-files.js";
import { writeFiles } from "../../support/write-files.js";
import { eventually, temporaryFolder } from "../cli/slipway-process.js";
import { imageBench, startMirror } from "./image-bench.js";
import { savedImage } from "./saved-image.js";
import { addSmallImage } from "./small-image.js";
import { addAddons, addSmallParts, CONTROL_PLANE, VERSIONS } from "./small-upstream.js";

const BOTH = ["amd64", "arm64"];
const KUBELET = "dl.k8s.io/release/v1.34.3/bin/linux/amd64/kubelet";
const FLANNEL_IMAGES = ["flannel-io/flannel:v0.28.9", "flannel-io/flannel-cni-plugin:v1.9.1-flannel3"];
const FLANNEL = `kind: ConfigMap
data:
  net-conf.json: |
    {
      "Network": "10.244.0.0/16",
      "EnableNFTables": false
    }
---
kind: DaemonSet
spec:
  template:
    spec:
      initContainers: [{ name: install-cni-plugin, image: "ghcr.io/${FLANNEL_IMAGES[1]}" }]
      containers:
      - { name: kube-flannel, image: "ghcr.io/${FLANNEL_IMAGES[0]}", args: [--ip-masq], env: [{ name: A, value: "no" }] }
`;

async function creating() {
  const [bench, mirror] = [await imageBench(), await startMirror()];
  await addSmallParts(mirror, BOTH);
  mirror.addFlannelManifest(VERSIONS, FLANNEL);
  for (const name of FLANNEL_IMAGES) await addSmallImage(mirror, `ghcr.io/${name}`, BOTH);
  return { bench, mirror, create: (...flags) => bench.attempt("create", "--kubernetes", "v1.34.3", ...flags) };
}

test("a minor's newest patch is made for two architectures from a mirror, and again from the cache's folder with no network", async () => {
  const { bench, mirror, create } = await creating();
  const { value: image, said } = await create(
    "--kubernetes",
    "1.34",
    "--platform",
    "amd64,arm64",
    "--mirror",
    mirror.url,
  );
  expect(image, said).toMatchObject({
    name: "kubernetes:v1.34.3",
    type: "kube-installer",
    architectures: BOTH,
    containerImages: [...CONTROL_PLANE, ...FLANNEL_IMAGES].sort(),
  });
  const asked = mirror.requests.filter((request) => request.includes("?signature="));
  const fetched = asked.map((request) => readFileSync(join(mirror.folder, request.split("?")[0]), "latin1"));
  expect(fetched.length).toBeGreaterThan(50);
  expect(
    fetched.filter((text) => /"(windows|386|arm|s390x|unknown)"/.test(text) && !text.includes("manifests")),
  ).toEqual([]);
  const { files, modes } = await savedImage(bench, image.name, "arm64");
  for (const path of ["bin/kubelet", "bin/helm", "bin/crictl", "cri/bin/runc", "cri/cni/bridge", "libexec/registry"]) {
    expect.soft([files[path], modes[path]]).toEqual([`${path.split("/").at(-1)} for arm64`, 0o755]);
  }
  expect(files["libexec/host-tools/lib/conntrack.bin"]).toBe("conntrack");
  expect(files["libexec/virtual-ip/lib/keepalived.bin"]).toBe("keepalived for arm64");
  expect(files["etc/kubeadm.yml"]).toMatch(/v1\.34\.3/);

  const app = writeFiles(temporaryFolder(), {
    "install.sh": files["application/apps/flannel/install.sh"],
    "kube-flannel.yml": files["application/apps/flannel/kube-flannel.yml"],
    kubectl: '#!/bin/sh\n[ $1 = apply ] && cat || echo "  podSubnet: 10.9.0.0/16,fd00::/48"',
  });
  const applied = execFileSync(join(app, "install.sh"), { env: { PATH: `${app}:${process.env.PATH}` } });
  const [settings, daemon] = parseAllDocuments(String(applied), { version: "1.1" }).map((each) => each.toJS());
  expect(JSON.parse(settings.data["net-conf.json"])).toMatchObject({
    Network: "10.9.0.0/16",
    IPv6Network: "fd00::/48",
  });
  expect(daemon.spec.template.spec).toMatchObject({
    initContainers: [{ image: `sea.hub:5000/${FLANNEL_IMAGES[1]}` }],
    containers: [{ args: ["--ip-masq", "--iface=$(NODE_ADDRESS)"], env: [{ value: "no" }, { name: "NODE_ADDRESS" }] }],
  });

  const downloads = join(bench.env.SLIPWAY_CACHE, "downloads");
  bench.env.SLIPWAY_CACHE = temporaryFolder();
  expect((await create("--kubernetes", "v1.34", "--platform", "arm64,amd64", "--from", downloads)).value).toEqual(
    image,
  );
  writeFiles(downloads, { [KUBELET]: "altered" });
  expect(await create("--from", downloads)).toMatchObject({ code: "CHECKSUM_MISMATCH" });
  rmSync(join(downloads, KUBELET));
  expect(await create("--from", downloads)).toMatchObject({ code: "NOT_DOWNLOADED" });
});

test("an altered download is refused, and a broken one resumes, through the proxy", async () => {
  const { bench, mirror, create } = await creating();
  const genuine = readFileSync(join(mirror.folder, KUBELET));
  mirror.write(KUBELET, "altered");
  expect(await create("--mirror", mirror.url)).toMatchObject({
    exitCode: 1,
    code: "CHECKSUM_MISMATCH",
    message: expect.stringContaining(KUBELET),
  });
  expect(await bench.image("ls")).toEqual([]);

  mirror.write(KUBELET, genuine);
  mirror.breaking.add(KUBELET);
  const partial = join(bench.env.SLIPWAY_CACHE, "unfinished", `download-${sha256(KUBELET).slice(0, 32)}`);
  mirror.beforeBreak = () => eventually(() => expect(statSync(partial).size).toBe(8));
  mirror.requests.length = 0;
  // The same loopback socket, under a spelling that is not exempt from proxies. A proxy is sent whole addresses.
  const site = mirror.url.replace("127.0.0.1", "[::ffff:7f00:1]");
  Object.assign(bench.env, { http_proxy: mirror.url, no_proxy: "", NO_PROXY: "" });
  const { exitCode, said } = await create("--mirror", site);
  expect(exitCode, said).toBe(0);
  expect(mirror.requests).toContain(`${site}/${KUBELET} bytes=8-`);
  expect(mirror.requests.filter((request) => !request.startsWith("http://[::ffff:7f00:1]:"))).toEqual([]);

  for (const [flags, code] of [
    [["--with", "runc=v9.9.9"], "DOWNLOAD_FAILED"],
    [["--with", "rnuc=1"], "BAD_PART"],
    [["--kubernetes", "1.35"], "BAD_KUBERNETES_VERSION"],
    [["--kubernetes", "1.21.0"], "BAD_KUBERNETES_VERSION"],
    [["--kubernetes", "1.99.0"], "BAD_KUBERNETES_VERSION"],
    [["--mirror", "127.0.0.1"], "BAD_MIRROR"],
    [["--platform", "s390x"], "USAGE"],
  ]) {
    expect.soft(await create("--mirror", mirror.url, ...flags), flags.join(" ")).toMatchObject({ code });
  }
  mirror.addFlannelManifest(VERSIONS, "<html>Sign in</html>");
  expect(await create("--mirror", mirror.url)).toMatchObject({ code: "UNEXPECTED_MANIFEST" });
});

test("add-ons follow the pod network or replace it, and a wrong one is refused", async () => {
  const { bench, mirror, create } = await creating();
  await addAddons(mirror, await standInFiles());
  const withAddons = (addons, ...flags) => create("--mirror", mirror.url, "--addons", addons, ...flags);
  const inRegistry = (...addons) =>
    addons.flatMap((name) => ADDON_IMAGES[name]).map((name) => name.replace(/.*?\//, ""));

  const { value: first, said } = await withAddons("traefik,local-path");
  expect(first?.containerImages, said).toEqual(
    [...CONTROL_PLANE, ...FLANNEL_IMAGES, ...inRegistry("traefik", "local-path")].sort(),
  );
  expect((await savedImage(bench, first.name)).extension.launch.app_names).toEqual([
    "flannel",
    "local-path",
    "traefik",
  ]);

  const { value: second } = await withAddons("cilium");
  expect(second.containerImages).toEqual([...CONTROL_PLANE, ...inRegistry("cilium")].sort());
  const { labels, files } = await savedImage(bench, second.name);
  expect(Object.keys(labels).filter((name) => name.includes("kube-cni"))).toEqual([
    "cluster.alpha.sealer.io/kube-cni-cilium",
  ]);
  expect(files["scripts/runtime-files.sh"]).toMatch(/^note .*cilium-cni/m);

  for (const name of ["calico.yaml", "cilium-1.20.0.tgz"]) mirror.write(UPSTREAM_PATHS[name], "<html>Sign in</html>");
  for (const [[addons, ...flags], code, words] of [
    [["trafik"], "BAD_ADDON", "write traefik"],
    [["calico=../x"], "BAD_ADDON", "NAME=VERSION"],
    [["calico,cilium"], "BAD_ADDON", "choose one"],
    [["traefik,traefik=3.6.9"], "BAD_ADDON", "keep one"],
    [["metrics-server", "--kubernetes", "1.30.3"], "BAD_ADDON", "metrics-server=VERSION"],
    [["metallb=9.9.9"], "DOWNLOAD_FAILED", "check the version"],
    [["calico"], "UNEXPECTED_MANIFEST", "calico=VERSION"],
    [["cilium"], "UNEXPECTED_MANIFEST", "cilium=VERSION"],
  ]) {
    expect
      .soft(await withAddons(addons, ...flags), addons)
      .toMatchObject({ code, next: expect.stringContaining(words) });
  }
});
