import { afterAll, beforeAll, beforeEach, expect, test } from "vitest";
import { stringify } from "yaml";
import {
  MASTER_FILES_SCRIPT,
  POD_VOLUMES_SCRIPT,
  RUN_AGE_SCRIPT,
  SHARED_FILES_SCRIPT,
} from "../../lib/backup/master-files.js";
import { locateAge, OWN_ARCHITECTURE } from "../../lib/download/locate-age.js";
import { renderCode, renderScript, scriptSource } from "../../lib/hosts/render-script.js";
import { quote } from "../../lib/shell.js";
import { copyTo } from "../support/packages.js";
import { realAge } from "../support/real-age.js";
import { describeInLab, RealLab } from "../support/real-lab.js";

const SITE = "/srv/site's files";
const MANIFESTS = "/etc/kubernetes/manifests";

/** In the layout that kubeadm writes. */
function apiServer(flags, mounts) {
  const volumes = Object.entries(mounts).map(([mountPath, path], index) => ({ mountPath, path, name: `v${index}` }));
  const container = {
    command: ["kube-apiserver", ...flags],
    livenessProbe: { httpGet: { path: "/livez" } },
    name: "kube-apiserver",
    volumeMounts: volumes.map(({ mountPath, name }) => ({ mountPath, name, readOnly: true })),
  };
  const spec = { containers: [container], volumes: volumes.map(({ path, name }) => ({ hostPath: { path }, name })) };
  return stringify({ kind: "Pod", spec, status: {} }, { indentSeq: false, lineWidth: 0 });
}

describeInLab("the files that a backup takes from a master, on a host with no cluster", () => {
  let lab: RealLab;
  beforeAll(async () => {
    lab = new RealLab();
    Object.assign(lab, await lab.outsideJson("lab", "up", "--hosts", "1"));
  });
  afterAll(() => lab.down());
  beforeEach(() => lab.onHost(1, "rm -rf /etc/kubernetes /srv/*"));

  const put = (files, more = "") =>
    lab.onHost(
      1,
      Object.entries(files)
        .map(([path, text]) => `install -D -m 640 /dev/stdin ${quote(path)} < <(printf %s ${quote(text)})\n`)
        .join("") + more,
    );
  const code = `${[POD_VOLUMES_SCRIPT, MASTER_FILES_SCRIPT].map(scriptSource).join("")}collect_master_files; print_master_files a`;
  const collect = () => lab.outside("lab", "exec", "host1", "--", "bash", "-c", renderCode(code, { is_strict: true }));

  test("named, nested and mounted files are taken; logs, sockets, system CAs and kubeadm's files are not", async () => {
    const flags = [
      "--admission-control-config-file=/etc/inside/admission.yaml",
      "--audit-log-path=/etc/inside/audit.json",
      "--audit-policy-file=/etc/inside/audit-policy.yaml",
      "--client-ca-file=/etc/kubernetes/pki/ca.crt",
      "--etcd-prefix=/registry",
      "--oidc-ca-file=/etc/ssl/certs/ca-certificates.crt",
      "--tls-sni-cert-key=/crowded/sni.crt,/crowded/sni.key:api.example.com",
    ];
    const mounts = {
      "/etc/inside": SITE,
      "/etc/inside/deep": "/srv/deep",
      "/crowded": "/srv/crowded",
      "/etc/ssl/certs": "/etc/ssl/certs",
      "/etc/kubernetes/pki": "/etc/kubernetes/pki",
    };
    const wanted = {
      [`${SITE}/admission.yaml`]: 'kubeConfigFile: "/crowded/web hook.conf"\n',
      [`${SITE}/audit-policy.yaml`]: 'a "quoted" \\ text\twith $(no) newline',
      [`${SITE}/unnamed`]: "",
      "/srv/deep/credentials": "ключ\n",
      "/srv/crowded/web hook.conf": "client-key: keys/client.key\n",
      "/srv/crowded/keys/client.key": "key\n",
      "/srv/crowded/sni.crt": "crt\n",
      "/srv/crowded/sni.key": "key\n",
      "/srv/kms/key": "key\n",
      "/etc/kubernetes/pki/tokens.csv": "token\n",
      [`${MANIFESTS}/kms.json`]: JSON.stringify({ spec: { volumes: [{ hostPath: { path: "/srv/kms" } }] } }),
    };
    const unwanted = [`${SITE}/audit.json`, `${SITE}/audit-2026-01-02T03-04-05.000.json`, "/srv/deep/plugin.log"];
    unwanted.push(...["admin.conf", "pki/apiserver.key", "pki/ca.crt", "tmp/old"].map((n) => `/etc/kubernetes/${n}`));
    await put(
      {
        ...wanted,
        ...Object.fromEntries(unwanted.map((path) => [path, "unwanted"])),
        [`${MANIFESTS}/kube-apiserver.yaml`]: apiServer(flags, mounts),
      },
      "touch /srv/crowded/{1..201}; mkfifo /srv/kms/pipe; ln /run/systemd/private -s /srv/kms/socket; truncate -s 2M /srv/kms/large",
    );
    const { files, leftOut } = JSON.parse(await lab.succeeds(collect()));
    const contents = files.map(({ path, text, base64 }) => [path, text ?? Buffer.from(base64, "base64").toString()]);
    expect(Object.fromEntries(contents)).toEqual(wanted);
    expect(files[0]).toMatchObject({ mode: "640", owner: "0:0" });
    expect(leftOut).toEqual(["/srv/crowded/", "/srv/kms/large"]);
  });

  test("a file that a flag names fails the backup if it is gone or too large", async () => {
    const manifest = apiServer(["--token-auth-file=/etc/inside/tokens.csv"], { "/etc/inside": "/srv/site" });
    await put({ [`${MANIFESTS}/kube-apiserver.yaml`]: manifest });
    expect(await collect()).toMatchObject({
      code: 1,
      stderr: expect.stringContaining("/srv/site/tokens.csv is missing"),
    });
    await lab.onHost(1, "mkdir /srv/site; truncate -s 5M /srv/site/tokens.csv");
    expect(await collect()).toMatchObject({ code: 1, stderr: expect.stringContaining("does not fit") });
  });

  test("a master that joins gets the encryption configuration, and the survey of keys finds it", async () => {
    const files = ["ca", "front-proxy-ca", "etcd/ca"].flatMap((name) => [`${name}.crt`, `${name}.key`]);
    await put(Object.fromEntries([...files, "sa.key", "sa.pub"].map((name) => [`/etc/kubernetes/pki/${name}`, "x"])));
    const run = async (...scripts) => {
      const script = renderScript([POD_VOLUMES_SCRIPT, ...scripts], { rootfs: "/srv/rootfs", wanted_path: "" });
      return (await lab.onHost(1, script)).split("\0").slice(0, -1);
    };
    const shared = () => run(SHARED_FILES_SCRIPT, "services/kube/scripts/read-shared-files.sh");
    const survey = () => run("services/kube/encryption/read-encryption.sh");
    expect([(await shared()).length, await survey()]).toEqual([16, ["", "no", "no", "", ""]]);

    const path = "/srv/rootfs/etc/enc.yaml";
    const manifest = apiServer(["--encryption-provider-config=/in/enc.yaml"], { "/in": "/srv/rootfs/etc/" });
    await put({
      [`${MANIFESTS}/kube-apiserver.yaml`]: manifest,
      [`${MANIFESTS}/etcd.yaml`]: "kind: Pod",
      [path]: "keys",
      "/srv/originals/a/path": "etc/enc.yaml",
    });
    expect((await shared()).slice(16)).toEqual([path, "keys"]);
    expect(await survey()).toEqual([path, "yes", "yes", "keys", ""]);
  });

  test("a restore puts back only what is missing, with its mode and owner", async () => {
    await put({ "/srv/kept": "newer", "/srv/enc.yaml": "other keys", "/var/lib/slipway/kube": "" });
    const script = renderScript("services/kube/backup/place-master-files.sh", {
      files: ["/srv/kept", `${SITE}/key`, `${MANIFESTS}/of-another.yaml`].flatMap((path) => [
        path,
        "440",
        "7:8",
        "AP8=",
      ]),
      folders: ["/srv/logs"],
      are_its_own: false,
      encryption_path: "/srv/enc.yaml",
      encryption_text: "the backup's keys",
    });
    await lab.onHost(1, script);
    const key = quote(`${SITE}/key`);
    const look = `set -e; test -d /srv/logs -a ! -e ${MANIFESTS}; stat -c '%a %u:%g' ${key}; base64 ${key}`;
    expect(await lab.onHost(1, look)).toBe("440 7:8\nAP8=\n");
    const texts = await lab.onHost(1, "grep -h '' /srv/kept /srv/enc.yaml /var/lib/slipway-edited/*/srv/enc.yaml");
    expect(texts).toBe("newer\nthe backup's keys\nother keys\n");
  });

  test("the age program that Slipway brings needs nothing of the host's", async () => {
    const { recipient } = await realAge(lab.home);
    await copyTo(lab, 1, await locateAge(OWN_ARCHITECTURE), "/srv");
    // The root of the chroot has no C library.
    const inEmptyRoot = `chroot /srv /age/ld.so --library-path /age /age/age --recipient=${recipient}`;
    const onHost = `run_age /srv/age --recipient=${recipient}`;
    for (const command of [inEmptyRoot, onHost]) {
      const script = `${scriptSource(RUN_AGE_SCRIPT)}tar -xzf /srv/*.tar.gz -C /srv; ${command} <<<text | sed -n 1p`;
      expect(await lab.onHost(1, script)).toBe("age-encryption.org/v1\n");
    }
  });
});
