import { mkdtempSync } from "node:fs";
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { expect } from "vitest";
import { ociArchive } from "./container-archives.js";
import { eventually } from "./real-lab.js";

const OCI_MANIFEST = "application/vnd.oci.image.manifest.v1+json";
const CLIENT_FOLDER = "/etc/containerd/certs.d/sea.hub:5000";
export const CURL = `curl -fsS -m 60 --cacert ${CLIENT_FOLDER}/sea.hub.crt -H 'Accept: ${OCI_MANIFEST}'`;

export const STORE = "/var/lib/sealer/data/lab/rootfs/registry";

/** An OCI archive of the lab's busybox with an env entry of its own, which `markOfImage` reads back. */
export async function markedArchive(lab, number, mark) {
  const get = (path, filter = "") =>
    lab.onHost(number, `set -o pipefail; ${CURL} 'https://sea.hub:5000/v2/library/busybox/${path}' ${filter}`);
  const manifest = JSON.parse(await get("manifests/lab"));
  const base = JSON.parse(await get(`blobs/${manifest.config.digest}`));
  const config = JSON.stringify({ ...base, config: { ...base.config, Env: [...base.config.Env, `MARK=${mark}`] } });
  const layers = [];
  for (const { digest } of manifest.layers)
    layers.push(Buffer.from(await get(`blobs/${digest}`, "| base64"), "base64"));
  const file = join(mkdtempSync(join(lab.home, "image-")), "image.tar");
  await writeFile(file, ociArchive({ config, layers }).content);
  return file;
}

/** Pushes such an image the documented way, with the lab's own Slipway unless another is given. */
export async function pushImage(lab, number, reference, mark, slipway = lab) {
  return slipway.json("registry", "push", await markedArchive(lab, number, mark), reference);
}

/** The HTTP status with which each replica, and the node's proxy, answer an upload from that host. */
export async function uploadStatuses(lab, number, replicas) {
  // With whatever login the node's own files hold.
  const script = `login=$(sed -n 's/^authorization = "\\(.*\\)"/\\1/p' ${CLIENT_FOLDER}/hosts.toml | head -1)
    for registry in sea.hub ${lab.addresses(...replicas).join(" ")}; do
      for call in 'POST team/x/blobs/uploads/' 'PUT library/busybox/manifests/lab' 'DELETE library/busybox/manifests/lab'; do
        curl -s -o /dev/null -w '%{http_code}\\n' --cacert ${CLIENT_FOLDER}/sea.hub.crt -H "Authorization: $login" \\
          -X "\${call% *}" "https://$registry:5000/v2/\${call#* }"
      done
    done`;
  return [...new Set((await lab.onHost(number, script)).trimEnd().split("\n"))].sort();
}

/** Pulls again and again on that host, while `work` runs. Gives the errors of those that failed. */
export async function failedPullsDuring(lab, number, image, work) {
  const [log, pulled, ctr] = ["/var/log/pulls.log", "pulled", "ctr --namespace puller"];
  const pull = `${ctr} images pull --hosts-dir /etc/containerd/certs.d ${image} >/dev/null 2>/run/pull-error`;
  const loop = `while sleep 0.1; do ${pull} && echo ${pulled} || cat /run/pull-error; ${ctr} images rm --sync ${image} &>/dev/null; done`;
  await lab.onHost(number, `: >${log}; systemd-run --collect --unit puller bash -c '${loop} >>${log}'`);
  try {
    await eventually(() => lab.onHost(number, `grep -qx ${pulled} ${log}`));
    await work();
  } finally {
    await lab.onHost(number, "systemctl kill --signal KILL puller");
  }
  const lines = (await lab.onHost(number, `cat ${log}`)).trimEnd().split("\n");
  expect(lines.length).toBeGreaterThan(3);
  return lines.filter((line) => line !== pulled);
}

/** Each tag that a replica serves, with its digest, once all its blobs have been fetched and checked. */
export async function imagesServedBy(lab, number) {
  const script = `set -euo pipefail
    get() { ${CURL} "https://${lab.address(number)}:5000/v2/$1"; }
    listed() { sed 's/.*\\[//; s/\\].*//; s/[",]/ /g'; }
    for name in $(get _catalog | listed); do
      for tag in $(get "$name/tags/list" | listed); do
        for blob in $(get "$name/manifests/$tag" | grep -o 'sha256:[0-9a-f]*'); do
          [ "$(get "$name/blobs/$blob" | sha256sum)" = "\${blob#*:}  -" ]
        done
        echo "$name:$tag $(get "$name/manifests/$tag" | sha256sum)"
      done
    done`;
  const lines = (await lab.onHost(number, script)).trimEnd().split("\n");
  return Object.fromEntries(lines.map((line) => line.split(" ")));
}

/** Runs a pod of the image on that host, and gives the image's mark. */
export async function markOfImage(lab, number, reference) {
  const name = `probe-${Date.now()}`;
  const overrides = JSON.stringify({ spec: { nodeName: `host${number}`, tolerations: [{ operator: "Exists" }] } });
  const flags = [`--image=sea.hub:5000/${reference}`, "--image-pull-policy=Always", "--restart=Never"];
  await lab.kubectl("run", name, ...flags, `--overrides=${overrides}`, "--", "sh", "-c", "echo $MARK");
  await lab.kubectl("wait", "--for=jsonpath={.status.phase}=Succeeded", `pod/${name}`, "--timeout=3m");
  return (await lab.kubectl("logs", name)).trim();
}
