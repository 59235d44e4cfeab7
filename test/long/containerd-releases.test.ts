import { readFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, test, vi } from "vitest";
import { controlPlaneImages } from "../../deploy/base-image/releases.js";
import { chooseVersions } from "../../deploy/base-image/versions.js";
import { debianTree, kubernetesPrograms } from "../../deploy/lab/image/sources.js";
import { Downloads } from "../../lib/download/downloads.js";
import { renderCode, scriptSource } from "../../lib/hosts/render-script.js";
import { checkImageName } from "../../lib/images/reference.js";
import { registryFiles } from "../../lib/images/registry-files.js";
import { packagePath } from "../../lib/package-path.js";
import { quote } from "../../lib/shell.js";
import { addSmallImage } from "../service/images/small-image.js";
import { copyTo } from "../support/packages.js";
import { describeInLab, eventually, RealLab } from "../support/real-lab.js";
import { bytesOf, UpstreamMirror } from "../support/upstream-mirror.js";
import { writeFiles } from "../support/write-files.js";

// The last that names etcd 3.5, and any will do: only its kubeadm runs, as a client of CRI.
const VERSIONS = chooseVersions("1.33.4");
const IMAGES = [...controlPlaneImages(VERSIONS), "docker.io/library/attested:1"];
const FOLDER = "/etc/containerd/certs.d";
const CONFIG = readFileSync(packagePath("deploy/base-image/rootfs/etc/containerd.toml"), "utf8")
  .replaceAll("@NAME@", "containerd")
  .replace("@REGISTRY@", "sea.hub:5000")
  .replace("@PAUSE_TAG@", VERSIONS.pause)
  .replace("@SYSTEMD_CGROUP@", "true");
// From containerd 2.1 on, CRI then pulls through the transfer service.
const WITHOUT_SYNC = CONFIG.replace("image_pull_with_sync_fs = true", "");
const quiet = () => undefined;

/** The files of a cluster's registry, from images that were fetched as `image create` fetches them. */
async function fetchImages(home: string, busybox: string): Promise<Record<string, Buffer>> {
  const mirror = await new UpstreamMirror(join(home, "mirror")).serve();
  const files = {};
  vi.stubEnv("SLIPWAY_CACHE", join(home, "cache"));
  try {
    const downloads = new Downloads({ mirrors: [mirror.url] });
    for (const name of IMAGES) {
      const content = {
        name: { text: name },
        ...(/etcd|attested/.test(name) && { cp: { file: busybox }, ip: { link: "cp" } }),
      };
      await addSmallImage(mirror, name, ["amd64", "arm64"], content);
      Object.assign(files, registryFiles(await downloads.image(checkImageName(name), "amd64")));
    }
  } finally {
    vi.unstubAllEnvs();
    mirror.close();
  }
  return Object.fromEntries(Object.entries(files).map(([path, entry]) => [path, bytesOf(entry)]));
}

describeInLab("real containerd releases, on a host with a registry and no cluster", () => {
  let lab: RealLab;
  beforeAll(async () => {
    lab = new RealLab();
    await lab.upHosts(["debian13"]);
    const tools = await debianTree("trixie", ["busybox-static", "docker-registry", "runc"], quiet);
    const files = await fetchImages(lab.home, join(tools, "usr/bin/busybox"));
    const settings =
      "{ version: 0.1, storage: { filesystem: { rootdirectory: /srv/site/registry } }, http: { addr: '127.0.0.1:5001' } }";
    await copyTo(lab, 1, writeFiles(join(lab.home, "site"), { ...files, "registry.yml": settings }), "/srv");
    const kubeadm = join(await kubernetesPrograms(VERSIONS.kubernetes, quiet), "kubeadm");
    for (const program of [kubeadm, join(tools, "usr/bin/docker-registry"), join(tools, "usr/sbin/runc")])
      await copyTo(lab, 1, program, "/usr/bin");
    for (const suite of ["trixie", "forky"])
      await copyTo(lab, 1, join(await debianTree(suite, ["containerd"], quiet), "usr/bin"), `/srv/${suite}/cri`);
    // The name leads to a closed port, so only a pull that reads hosts.toml can succeed.
    await lab.onHost(
      1,
      `set -e; mkdir -p ${FOLDER}/sea.hub:5000 /var/lib/slipway /srv/work; echo adopted >/var/lib/slipway/runtime
      echo '127.0.0.1 sea.hub' >>/etc/hosts; echo '[host."http://127.0.0.1:5001"]' >${FOLDER}/sea.hub:5000/hosts.toml
      systemd-run docker-registry serve /srv/site/registry.yml`,
    );
    await eventually(() => lab.onHost(1, ": </dev/tcp/127.0.0.1/5001"));
  });
  afterAll(() => lab.down());

  const attempt = (script: string) => lab.outside("lab", "exec", "host1", "--", "bash", "-c", script);
  const withRuntime = (code: string, imageSuite: string) =>
    renderCode(scriptSource("lib/hosts/scripts/containerd.sh") + code, { rootfs: `/srv/${imageSuite}` });
  /** With an empty store. */
  async function start(suite: string, config: string): Promise<void> {
    await lab.onHost(
      1,
      `systemctl stop containerd; set -e; rm -rf /var/lib/containerd; ln -sf /srv/${suite}/cri/bin/* /usr/bin
      printf %s ${quote(config)} >/etc/containerd/config.toml
      systemd-run --collect --unit containerd -p Type=notify -p Delegate=yes containerd`,
    );
    await eventually(() => lab.onHost(1, "ctr plugins list id==cri | grep -w ok"));
  }
  const pullThroughCri = () => {
    const config = {
      apiVersion: "kubeadm.k8s.io/v1beta4",
      kind: "ClusterConfiguration",
      imageRepository: "sea.hub:5000",
    };
    const dns = { imageRepository: "sea.hub:5000/coredns", imageTag: VERSIONS.coredns };
    const own = { kubernetesVersion: VERSIONS.kubernetes, dns, etcd: { local: { imageTag: VERSIONS.etcd } } };
    return attempt(
      `echo ${quote(JSON.stringify({ ...config, ...own }))} >/srv/kubeadm.yaml; kubeadm config images pull --config /srv/kubeadm.yaml`,
    );
  };

  describe.each([
    ["1.7", "trixie", "forky"],
    ["2.", "forky", "trixie"],
  ])("containerd %s", (release, suite, otherSuite) => {
    test("reads every setting of the base image's file, and opens nothing outside its own folders", async () => {
      await start(suite, CONFIG);
      const dump = (await lab.onHost(1, "containerd --version; containerd config dump")).replaceAll(/["']/g, "");
      expect(dump).toContain(` ${release}`);
      expect(dump).toMatch(/^ +sandbox(_image)? = sea.hub:5000\/pause:3.10$/m);
      expect(dump).toMatch(/^ +bin_dirs? = \[?\/opt\/cni\/bin\]?$/m);
      expect(dump).toContain("image_pull_with_sync_fs = true");
      for (const line of ["SystemdCgroup = true", "Root = /run/containerd/runc", "conf_dir = /etc/cni/net.d"])
        expect(dump).toContain(line);
      const log = await lab.onHost(1, "journalctl _SYSTEMD_INVOCATION_ID=$(systemctl show -P InvocationID containerd)");
      expect(log).toContain("containerd successfully booted");
      expect(log).not.toMatch(/level=warning.*(unknown key|deprecat)/i);
      expect(await lab.onHost(1, "ctr deprecations list --format json; ls -d /run/nri /opt/containerd; true")).toMatch(
        /^(\[\]|null)?\s*$/,
      );
    });

    // An upgrade and an adopted host both pair one release's daemon with another's ctr.
    test.each([suite, otherSuite])(
      "pulls and runs one platform of an index, with %s's ctr in the image",
      async (imageSuite) => {
        await start(suite, CONFIG);
        await lab.onHost(1, withRuntime(`pull_image sea.hub:5000/pause:${VERSIONS.pause}`, imageSuite));
        expect(await lab.onHost(1, "ctr -n k8s.io images list -q")).toMatch(/pause:3.10\nsea.hub:5000\/pause@sha256:/);
        for (const name of [`etcd:${VERSIONS.etcd}`, "library/attested:1"]) {
          const copy = `run_in_image sea.hub:5000/${name} /srv/work /cp /name /work/name; cat /srv/work/name`;
          expect(await lab.onHost(1, withRuntime(copy, imageSuite))).toContain(name);
        }
      },
    );

    test("runs an image's program with the right to change the host's network", async () => {
      await start(suite, CONFIG);
      const image = "sea.hub:5000/library/attested:1";
      const code = `pull_image ${image}; run_in_host_network ${image} /ip link add probe type bridge; ip link delete probe`;
      await lab.onHost(1, withRuntime(code, suite));
    });

    test.each([
      ["the one folder", CONFIG, true],
      ["the one folder and no syncing", WITHOUT_SYNC, true],
      ["two folders", CONFIG.replace(FOLDER, `${FOLDER}:/etc/docker/certs.d`), true],
      ["two folders and no syncing", WITHOUT_SYNC.replace(FOLDER, `${FOLDER}:/etc/docker/certs.d`), suite === "trixie"],
      ["a folder with a longer name", CONFIG.replace(FOLDER, `${FOLDER}.old`), false],
      [
        "the folder for the transfer service alone",
        `${WITHOUT_SYNC.replace(FOLDER, "/srv/other")}[plugins."io.containerd.transfer.v1.local"]\nconfig_path = "${FOLDER}"\n`,
        false,
      ],
    ])("with %s, the check of an adopted host agrees with a pull through CRI", async (_, config, works) => {
      await start(suite, config);
      const [check, pull] = [await attempt(withRuntime("check_registry_client", suite)), await pullThroughCri()];
      expect({ check: check.code === 0, pull: pull.code === 0 }, check.stderr + pull.stderr).toEqual({
        check: works,
        pull: works,
      });
    });
  });
});
