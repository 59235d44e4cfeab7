import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { parse } from "yaml";
import { openSource } from "../../../cli/registry/push.js";
import { createPushEndpoint } from "../../../cli/registry/serve-pushes.js";
import { refused } from "../../../lib/errors.js";
import { BlobStore } from "../../../lib/images/blob-store.js";
import { packagePath } from "../../../lib/package-path.js";
import { readArchive } from "../../../services/registry/images/read-archive.js";
import { withReadOnlyMode } from "../../../services/registry/replicas/replica.js";
import { ociArchive, tinyImage } from "../../support/container-archives.js";
import { realRegistry, skopeo } from "../../support/real-registry.js";

function scratch() {
  const blobs = new BlobStore(mkdtempSync(join(tmpdir(), "slipway-endpoint-")));
  onTestFinished(() => rmSync(blobs.folder, { recursive: true }));
  return blobs;
}

/** Copies an image of two platforms with skopeo, and gives its digest. */
async function copyTo(destination, ...flags) {
  const { content, digest } = ociArchive([await tinyImage("one"), await tinyImage("two", "arm64")]);
  const file = join(scratch().folder, "image.tar");
  await writeFile(file, content);
  await skopeo("copy", "--all", "--dest-tls-verify=false", ...flags, `oci-archive:${file}`, `docker://${destination}`);
  return digest;
}

async function endpoint(deliver) {
  const server = createPushEndpoint(scratch(), { username: "slipway", password: "one-off" }, deliver);
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => server.close().closeAllConnections());
  return `127.0.0.1:${server.address().port}`;
}

test("skopeo's push of an index is delivered whole, under its name and digest", async () => {
  const delivered = [];
  const address = await endpoint(async (name, archive) =>
    delivered.push(...(await readArchive(archive, name, scratch()))),
  );
  const digest = await copyTo(`${address}/app:v1`, "--dest-creds=slipway:one-off");
  expect(delivered.at(-1)).toMatchObject({ repository: "app", tag: "v1", digest });
  expect(Object.keys(delivered.at(-1).blobs)).toHaveLength(4);
});

test("skopeo fails without the login, and with the cluster's reason when the push is not durable", async () => {
  const address = await endpoint(() =>
    Promise.reject(refused({ code: "TOO_FEW_REPLICAS", message: "only one replica" })),
  );
  await expect(copyTo(`${address}/app:v1`, "--dest-creds=slipway:guess")).rejects.toThrow("unauthorized");
  await expect(copyTo(`${address}/app:v1`, "--dest-creds=slipway:one-off")).rejects.toThrow("only one replica");
});

test("an image is taken from another registry by its name, with its digest, and with the platforms asked for", async () => {
  const name = `${(await realRegistry()).address}/team/app:v1`;
  const digest = await copyTo(name);
  const [image] = await readArchive((await openSource(name, { platform: ["arm64"] })).content, "", scratch());
  expect(image).toMatchObject({ repository: "team/app", tag: "v1", digest });
  expect(Object.keys(image.blobs)).toHaveLength(2);
  await expect(openSource(name, { platform: ["s390x"] })).rejects.toThrow("has no s390x");
});

test.each([
  ["etc/registry.yml", readFileSync(packagePath("deploy/base-image/rootfs/etc/registry.yml"), "utf8")],
  ["etc/registry_config.yml", "version: 0.1\nstorage:\n  maintenance:\n  inmemory: {}\nhttp:\n  addr: :5000\n"],
  ["etc/registry_config.yml", ""],
])("%s becomes read-only once, and what init-registry.sh appends still falls under http", (path, text) => {
  const closed = withReadOnlyMode(path, text);
  expect(withReadOnlyMode(path, closed)).toBe(closed);
  expect(parse(`${closed}  tls: {}`)).toMatchObject({
    storage: { maintenance: { readonly: { enabled: true } } },
    http: { tls: {} },
  });
});
