import { execFile } from "node:child_process";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import { promisify } from "node:util";
import { expect, onTestFinished, test } from "vitest";
import { condaPrograms } from "../../deploy/lab/image/sources.js";
import { imageBench } from "../service/images/image-bench.js";
import { realRegistry } from "../support/real-registry.js";
import { signingKeys } from "../support/signing-keys.js";

const PASSPHRASE = "pass wörd";

/** Runs the real cosign in a folder. Its proxy lets nothing out, so it cannot call Sigstore's services. */
async function cosignIn(folder, version) {
  const programs = await condaPrograms(`cosign-${version}`, [`cosign=${version}`], ["bin/cosign"], () => undefined);
  const proxy = createServer((socket) => socket.destroy());
  await once(proxy.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void proxy.close());
  const url = `http://127.0.0.1:${proxy.address().port}`;
  const env = { HOME: folder, COSIGN_PASSWORD: PASSPHRASE, HTTPS_PROXY: url, HTTP_PROXY: url };
  return (...args) => promisify(execFile)(join(programs, "cosign"), args, { cwd: folder, env });
}

test.each([
  ["2.6.0", []],
  ["3.0.4", ["--new-bundle-format=false", "--use-signing-config=false"]],
])("cosign %s and Slipway use each other's keys and signatures", async (version, signingFlags) => {
  const [maker, site, registry] = await Promise.all([imageBench(), imageBench(), realRegistry()]);
  const cosign = await cosignIn(maker.folder, version);
  const verify = (name, key) => cosign("verify", "--key", key, "--insecure-ignore-tlog", name);
  await cosign("generate-key-pair");
  const [key, pub, passphrase] = ["cosign.key", "cosign.pub", "passphrase"].map((name) => join(maker.folder, name));
  const [first, second] = ["first", "second"].map((name) => `${registry.address}/${name}:v1`);
  const build = (name) =>
    maker.build(name, { Kubefile: "FROM scratch\nCOPY name .", name }, "--platform", "amd64,arm64");

  await build(first);
  writeFileSync(passphrase, "wrong");
  expect(await maker.attempt("sign", first, "--key", key, "--passphrase-file", passphrase)).toMatchObject({
    code: "INVALID_KEY",
  });
  writeFileSync(passphrase, `${PASSPHRASE}\n`);
  await maker.image("sign", first, "--key", key, "--passphrase-file", passphrase);
  const others = [signingKeys(maker.folder, "rsa", { modulusLength: 3072 }), signingKeys(maker.folder, "ed25519")];
  for (const each of others) await maker.image("sign", first, "--key", each.key);
  await maker.image("push", first);
  for (const each of [pub, ...others.map((pair) => pair.pub)]) await verify(first, each);
  await expect(verify(first, signingKeys(maker.folder).pub)).rejects.toThrow(/no matching signatures/);

  const { digest } = await build(second);
  await maker.image("push", second);
  site.context.settings.trustedKeys = pub;
  expect(await site.attempt("pull", second)).toMatchObject({ code: "UNTRUSTED_IMAGE" });
  await cosign("sign", "--key", key, "--tlog-upload=false", "--yes", ...signingFlags, `${second}@${digest}`);
  expect(await site.image("pull", second)).toMatchObject({ digest });
  // A push adds to the registry's signatures, and drops none.
  await maker.image("sign", second, "--key", others[0].key);
  await maker.image("push", second);
  for (const each of [pub, others[0].pub]) await verify(second, each);
});
