import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { afterAll, beforeAll, beforeEach, expect, test } from "vitest";
import { recipeCodec } from "../../lib/contracts/codecs.js";
import { renderCode, renderScript, type ScriptVariables } from "../../lib/hosts/render-script.js";
import { packagePath } from "../../lib/package-path.js";
import type { Step } from "../../lib/steps/step.js";
import { k0s } from "../../services/kube/k0s/k0s.js";
import { HostShell } from "../support/host-shell.js";
import { describeInLab, RealLab } from "../support/real-lab.js";

const STATE = "/var/lib/slipway";
const COPIES = "/var/lib/slipway-edited";
const ROOTFS = "/var/lib/sealer/data/lab/rootfs";
const CONFIG = "/etc/containerd/config.toml";

describeInLab("the scripts that write and remove files, on a host with no cluster", () => {
  let lab: RealLab;
  let shell: HostShell;
  const sh = (script: string): Promise<string> => lab.succeeds(shell.run(script));
  const put = (path: string, content: string): Promise<string> =>
    sh(`mkdir -p "$(dirname '${path}')"; base64 -d <<<'${btoa(content)}' >'${path}'`);
  const run = (code: string, variables: ScriptVariables = {}): Promise<string> =>
    sh(renderCode(code, { rootfs: ROOTFS, image_env: ["A=b"], ...variables }));
  const copiesOf = (path: string): Promise<string> => sh(`cat ${COPIES}/*${path} 2>/dev/null || true`);
  const releaseHost = (): Promise<string> =>
    sh(renderScript("services/host-agent/scripts/release-host.sh", { cluster_id: "c", installation: "i", epoch: 1 }));

  beforeAll(async () => {
    lab = new RealLab();
    Object.assign(lab, await lab.outsideJson("lab", "up", "--hosts", "1"));
    shell = new HostShell(lab);
  });
  afterAll(async () => {
    await shell.close();
    await lab.down();
  });
  beforeEach(async () => {
    await sh(`rm -rf ${STATE} ${COPIES} /var/lib/sealer /etc/{containerd,site,kubernetes} /root/.kube`);
    await put(`${STATE}/owner`, `version=1\ncluster=lab\nid=c\nrootfs=${ROOTFS}\n`);
  });

  test("each edit of a claimed file is copied aside once, and an unedited file never is", async () => {
    const write = (content: string): Promise<string> =>
      run('claim site /etc/site/a.conf; put_file /etc/site/a.conf 644 "$content"', { content });
    await write("one\n");
    await write("two\n");
    await sh(`test ! -e ${COPIES}; echo first >>/etc/site/a.conf`);
    await write("three\n");
    await write("four\n");
    await sh("echo second >>/etc/site/a.conf");
    await releaseHost();
    expect((await copiesOf("/etc/site/a.conf")).split("\n").sort()).toEqual(["", "first", "four", "second", "two"]);
    expect(await sh(`stat -c %a ${COPIES}; ls -d /etc/site ${STATE} 2>/dev/null || true`)).toBe("700\n");
  });

  test("scripts like sealer's, which keep no ledger and remove whole folders, lose nothing of the owner's", async () => {
    await put(`${ROOTFS}/scripts/install.sh`, `mkdir -p /etc/containerd; echo stock >${CONFIG}`);
    await put(`${ROOTFS}/scripts/uninstall.sh`, "rm -rf /etc/containerd; exit 7");
    const odd = "/etc/containerd/conf.d/two  words\\ and [more].toml";
    await run("run_image_script install.sh");
    await put(odd, "the owner's");
    await sh(`echo tuned >>${CONFIG}`);
    await run("run_image_script install.sh");
    const failing = renderCode("run_image_script uninstall.sh", { rootfs: ROOTFS, image_env: ["A=b"] });
    expect(await shell.run(failing)).toMatchObject({ code: 7 });
    expect(await copiesOf(CONFIG)).toBe("stock\ntuned\n");
    expect(await sh("find /etc/containerd -type f -print -exec cat {} +")).toBe(`${odd}\nthe owner's`);
  });

  test("an edit outlasts a script that is killed after it has overwritten the file", async () => {
    await put(`${ROOTFS}/scripts/install.sh`, `mkdir -p /etc/containerd; echo stock >${CONFIG}`);
    await put(`${ROOTFS}/scripts/killed.sh`, `echo stock >${CONFIG}; kill -KILL 0`);
    await run("run_image_script install.sh");
    await sh(`echo tuned >>${CONFIG}`);
    const killed = renderCode("run_image_script killed.sh", { rootfs: ROOTFS, image_env: ["A=b"] });
    await shell.run(killed);
    expect(await sh(`cat ${CONFIG}`)).toBe("stock\n");
    await releaseHost();
    expect(await copiesOf(CONFIG)).toContain("stock\ntuned\n");
  });

  test("an update of files copies an edited Config aside", async () => {
    const write = (content: string): Promise<string> =>
      sh(
        renderScript("services/host-agent/scripts/write-rootfs-files.sh", {
          ...{ rootfs: ROOTFS, originals: `${ROOTFS}/../originals`, incoming: `${ROOTFS}/../incoming` },
          files: ["etc/site.yaml", "644", btoa(content)],
          image_digest: "",
        }),
      );
    await write("one\n");
    await write("two\n");
    await sh(`echo by-hand >>${ROOTFS}/etc/site.yaml`);
    await write("three\n");
    expect(await copiesOf(`${ROOTFS}/etc/site.yaml`)).toBe("two\nby-hand\n");
  });

  test("what the owner has put beside the rootfs stays when the rootfs goes", async () => {
    // Read from the source, so that a new working folder, which may hold keys, cannot pass for the owner's.
    const search = ["-rhoP", "--include=*.ts", 'besideRootfs\\([\\w.]+, ["`]\\K[a-z-]+', "lib", "services"];
    const folders = execFileSync("grep", search, { cwd: packagePath("."), encoding: "utf8" })
      .trim()
      .split("\n");
    expect(folders).toContain("incoming");
    await run('claim rootfs "${rootfs%/*}"; mkdir -p "$rootfs"; cd "$rootfs/.."; mkdir -p "${folders[@]}"', {
      folders,
    });
    await put("/var/lib/sealer/data/lab/notes/today", "mine");
    await releaseHost();
    expect(await sh("cd /var/lib/sealer/data/lab && find . | sort")).toBe(".\n./notes\n./notes/today\n");
  });

  test("copies lose their keys when the host leaves, and keep everything else", async () => {
    const files: Record<string, [written: string, kept: string]> = {
      "/etc/site/tls.pem": [
        "a\n-----BEGIN EC PRIVATE KEY-----\nAAAA\nBBBB\n-----END EC PRIVATE KEY-----\nb\n",
        "a\nREMOVED\nb\n",
      ],
      "/etc/site/keys.yaml": [
        "kind: EncryptionConfiguration\n  secret: AAAA=\n",
        "kind: EncryptionConfiguration\n  secret: REMOVED\n",
      ],
      "/etc/site/hosts.toml": ['authorization = "Basic dXNlcjpwYXNz"\n', 'authorization = "Basic REMOVED"\n'],
    };
    for (const [path, [content]] of Object.entries(files))
      await run('claim site "$path"; put_file "$path" 600 "$content"; echo edit >>"$path"', { path, content });
    await releaseHost();
    for (const [path, [, kept]] of Object.entries(files)) expect(await copiesOf(path)).toBe(`${kept}edit\n`);
  });

  const step = {
    command: { inputs: {} },
    host: { address: "198.18.0.11" },
    recipe: recipeCodec.create({ rootfs: ROOTFS }),
  } as Step;

  /** Installs the stand-in as a worker that has stopped. Like k0s before 1.29.11, its reset deletes through mounts. */
  async function installK0s(): Promise<void> {
    await put("/usr/bin/k0s", readFileSync(packagePath("test/support/k0s-stand-in/k0s"), "utf8"));
    await put("/etc/systemd/system/k0sworker.service", "[Service]\nExecStart=/bin/true\n");
    await run(`chmod +x /usr/bin/k0s; systemctl daemon-reload; echo worker >"$state/k0s"; touch "$state/kube"
      claim kube /var/lib/k0s /etc/kubernetes`);
  }

  test("k0s is not reset while a volume cannot be unmounted, and never deletes the volume's files", async () => {
    const volume = "/var/lib/k0s/kubelet/pods/one/volumes/data";
    await installK0s();
    await put("/srv/volume/rows", "precious");
    await sh(`mkdir -p ${volume}; mount --bind /srv/volume ${volume}
      systemd-run --unit reader --service-type exec --working-directory ${volume} sleep infinity`);
    const refused = await shell.run(k0s.reset(step).text);
    expect(await sh("cat /srv/volume/rows")).toBe("precious");
    expect(refused).toMatchObject({ code: 1, stderr: expect.stringContaining(`cannot unmount ${volume}`) });

    await sh("systemctl stop reader");
    await sh(k0s.reset(step).text);
    expect(await sh("cat /srv/volume/rows; test ! -e /var/lib/k0s")).toBe("precious");
  });

  test("a host that leaves loses its pods' logs, and keeps other logs in the same folders", async () => {
    await installK0s();
    await put("/var/log/pods/shop_web_0b1f6a52-7c1e-4c55-9d0a-3f2e8b7c6d5e/web/0.log", "an order");
    await put("/var/log/containers/web_shop_web-0123abcd.log", "an order");
    await put("/var/log/containers/podman.txt", "the owner's");
    await sh(k0s.reset(step).text);
    expect(await sh("find /var/log -path '*/pods*' -o -path '*/containers/*'")).toBe(
      "/var/log/containers/podman.txt\n",
    );
  });

  test("a kubeconfig that root had before keeps the lines added to it, and loses only the cluster's key", async () => {
    const user = (name: string, key: string): string => `- name: ${name}\n  user:\n    client-key-data: ${key}\n`;
    await put("/root/.kube/config", `users:\n${user("other", "b3RoZXI=")}`);
    // The earlier release claimed the file with the node's.
    await run("claim kube /root/.kube/config");
    await installK0s();
    await put("/etc/kubernetes/admin.conf", `users:\n${user("kubernetes-admin", "YWRtaW4=")}`);
    await put("/root/.kube/config", `users:\n${user("other", "b3RoZXI=")}${user("lab", "YWRtaW4=")}# added\n`);
    await sh(k0s.reset(step).text);
    expect(await sh("cat /root/.kube/config")).toBe(
      `users:\n${user("other", "b3RoZXI=")}- name: lab\n  user:\n# added\n`,
    );
  });
});
