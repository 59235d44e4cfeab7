import { createHash } from "node:crypto";

const OCI_MANIFEST = "application/vnd.oci.image.manifest.v1+json";
const CURL = `curl -fsS -m 60 --cacert /etc/containerd/certs.d/sea.hub:5000/sea.hub.crt -H 'Accept: ${OCI_MANIFEST}'`;
const digestOf = (text) => `sha256:${createHash("sha256").update(text).digest("hex")}`;

export const STORE = "/var/lib/sealer/data/lab/rootfs/registry";

/** Pushes busybox with an env entry of its own, as a user on that host would. */
export async function pushImage(lab, number, reference, mark) {
  const [name, tag] = reference.split(":");
  const call = (path, flags = "") => lab.onHost(number, `${CURL} ${flags} 'https://sea.hub:5000/v2/${path}'`);
  const manifest = JSON.parse(await call("library/busybox/manifests/lab"));
  const base = JSON.parse(await call(`library/busybox/blobs/${manifest.config.digest}`));
  const config = JSON.stringify({ ...base, config: { ...base.config, Env: [...base.config.Env, `MARK=${mark}`] } });
  await call(`${name}/blobs/uploads/?mount=${manifest.layers[0].digest}&from=library/busybox`, "-X POST");
  const [, upload] = /^location: (\S+)/im.exec(await call(`${name}/blobs/uploads/`, "-X POST -i"));
  const put = (type, body) => `-X PUT -H 'Content-Type: ${type}' --data-binary '${body}'`;
  await lab.onHost(number, `${CURL} ${put("application/octet-stream", config)} '${upload}&digest=${digestOf(config)}'`);
  Object.assign(manifest.config, { digest: digestOf(config), size: config.length });
  await call(`${name}/manifests/${tag}`, put(OCI_MANIFEST, JSON.stringify(manifest)));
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
