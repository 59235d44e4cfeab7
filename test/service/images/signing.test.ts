import { randomBytes } from "node:crypto";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { Ajv } from "ajv";
import { expect, test } from "vitest";
import { sha256 } from "../../../lib/digest.js";
import { signImage } from "../../../lib/images/signatures.js";
import { packagePath } from "../../../lib/package-path.js";
import { requireIntactBlob } from "../../../lib/service/image-client.js";
import { realRegistry, skopeo } from "../../support/real-registry.js";
import { signingKeys } from "../../support/signing-keys.js";
import { imageBench, startMirror, tar, untar } from "./image-bench.js";
import { addSmallImage } from "./small-image.js";

const SHOP = { Kubefile: "FROM scratch\nAPP shop local://up.sh\nLAUNCH shop", "up.sh": "true" };
const UNTRUSTED = { exitCode: 3, code: "UNTRUSTED_IMAGE" };

test("a signature travels in archives and registries, and a store with trusted keys takes nothing else", async () => {
  const [maker, site, registry] = await Promise.all([imageBench(), imageBench(), realRegistry()]);
  const [ours, theirs] = [signingKeys(maker.folder), signingKeys(maker.folder, "ed25519")];
  site.context.settings.trustedKeys = ours.pub;
  const { digest, layers } = await maker.build("shop:v1", SHOP);
  const [file, remote] = [join(maker.folder, "shop.tar"), `${registry.address}/shop:v1`];
  const bothWays = async () => {
    await maker.image("save", "shop:v1", "--to", file);
    await maker.image("push", "shop:v1", remote);
    return [await site.attempt("load", file), await site.attempt("pull", remote)];
  };
  const empty = site.storedFiles();
  expect(await bothWays()).toMatchObject([UNTRUSTED, UNTRUSTED]);
  await maker.image("sign", "shop:v1", "--key", theirs.key);
  expect(await bothWays()).toMatchObject([UNTRUSTED, UNTRUSTED]);
  expect([site.storedFiles(), await site.image("ls")]).toEqual([empty, []]);

  await maker.image("sign", "shop:v1", "--key", ours.key);
  expect(await bothWays()).toMatchObject([{ value: { digest } }, { value: { digest } }]);
  expect((await site.image("verify", remote, "--key", ours.pub, "--key", theirs.pub)).keys).toHaveLength(2);
  // skopeo reads archives with the library that sealer uses.
  expect(`sha256:${sha256(await skopeo("inspect", "--raw", `oci-archive:${file}`))}`).toBe(digest);

  const files = await untar(readFileSync(file));
  const loadWith = async (changed) => {
    const entries = Object.entries({ ...files, ...changed }).map(([name, content]) => [{ name }, content]);
    return site.attempt("load", site.fileOf(await tar(entries)));
  };
  const layer = `blobs/${layers[0].digest.replace(":", "/")}`;
  const flipped = Buffer.from(files[layer]);
  flipped[20] ^= 1;
  expect(await loadWith({ [layer]: flipped })).toMatchObject({ code: "BAD_IMAGE" });
  expect(await loadWith({ "signatures.json": '{"signatures": [null]}' })).toMatchObject(UNTRUSTED);
  expect(await loadWith({ "signatures.json": "[" })).toMatchObject({ code: "BAD_IMAGE" });
  // Here every digest fits the changed byte, and only the signatures are the original's.
  await maker.build("shop:v1", { ...SHOP, "up.sh": "trUe" });
  await maker.image("save", "shop:v1", "--to", file);
  expect(await loadWith(await untar(readFileSync(file)))).toMatchObject(UNTRUSTED);
  expect(await site.image("inspect", "shop:v1")).toMatchObject({ digest });
});

test("a client's keys bind a server that has none, and a byte that changes in the store is found", async () => {
  const bench = await imageBench();
  const keys = signingKeys(bench.folder);
  const file = join(bench.folder, "shop.tar");
  bench.env.SLIPWAY_TRUSTED_KEYS = keys.pub;
  // A layer of this size is not checked before it is sent.
  const big = { Kubefile: "FROM scratch\nCOPY data .", data: randomBytes(4_300_000) };
  const { layers, digest } = await bench.build("shop:v1", { ...SHOP, ...big });
  await bench.image("save", "shop:v1", "--to", file);
  expect([await bench.attempt("load", file), await bench.attempt("verify", "shop:v1")]).toMatchObject([
    UNTRUSTED,
    UNTRUSTED,
  ]);
  expect(await bench.attempt("sign", "shop:v1", "--key", keys.pub)).toMatchObject({ code: "INVALID_KEY" });
  await bench.image("sign", "shop:v1", "--key", keys.key);

  bench.context.settings.trustedKeys = keys.pub;
  const stranger = signingKeys(bench.folder).privateKey;
  for (let count = 0; count < 33; count++)
    await bench.api.images.addImageSignature({ name: "shop:v1", signature: signImage(stranger, { name: "", digest }) });
  await bench.image("verify", "shop:v1");

  const largest = layers.toSorted((a, b) => b.sizeBytes - a.sizeBytes)[0].digest;
  const check = () => requireIntactBlob(bench.context, "default", [], largest);
  await check();
  const path = join(bench.context.settings.home, "images/blobs", largest.replace(":", "/"));
  const bytes = readFileSync(path);
  bytes[1000] ^= 1;
  writeFileSync(path, bytes);
  await expect(check()).rejects.toMatchObject({ problems: [{ code: "DIGEST_MISMATCH" }] });
  expect(await bench.attempt("verify", "shop:v1")).toMatchObject({ code: "DIGEST_MISMATCH" });
});

test("inspect lists parts, apps and container images in a document that CycloneDX's schema accepts", async () => {
  const [bench, mirror] = await Promise.all([imageBench(), startMirror()]);
  const web = await addSmallImage(mirror, "docker.io/library/web:1");
  const pinned = await addSmallImage(mirror, "docker.io/team/db:2");
  const files = {
    ...SHOP,
    Kubefile: "FROM scratch\nLABEL slipway.io/part-helm=3.22.1\nAPP shop local://up.sh\nLAUNCH shop",
    imageList: `web:1\nteam/db@${pinned}\n`,
  };
  const list = join(bench.folder, "list");
  writeFileSync(list, files.imageList);
  const { digest } = await bench.build("shop:v1", files, "--mirror", mirror.url, "--image-list", list);
  const document = await bench.image("inspect", "shop:v1", "--sbom");
  const hashes = (each) => [{ alg: "SHA-256", content: each.replace("sha256:", "") }];
  expect(document.metadata.component).toMatchObject({ name: "shop:v1", hashes: hashes(digest) });
  expect(document.components.filter(({ type, name }) => type !== "file" && name !== "team/db")).toMatchObject([
    { type: "application", name: "helm", version: "3.22.1" },
    { type: "application", name: "shop" },
    { type: "container", name: "library/web", version: "1", hashes: hashes(web) },
  ]);
  expect(document.components).toContainEqual(expect.objectContaining({ name: "team/db", hashes: hashes(pinned) }));

  const schemaOf = (name) => {
    const path = packagePath(`node_modules/@cyclonedx/cyclonedx-library/res/schema/${name}.SNAPSHOT.schema.json`);
    return {
      ...JSON.parse(readFileSync(path, "utf8")),
      $id: `http://cyclonedx.org/schema/${name}.SNAPSHOT.schema.json`,
    };
  };
  const ajv = new Ajv({ strict: false, validateFormats: false, schemas: ["spdx", "jsf-0.82"].map(schemaOf) });
  const validate = ajv.compile(schemaOf("bom-1.6"));
  expect(validate(document), JSON.stringify(validate.errors)).toBe(true);
  expect(validate({ ...document, components: [{ type: "unknown", name: "x" }] })).toBe(false);
});
