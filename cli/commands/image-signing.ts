import type { KeyObject } from "node:crypto";
import { Readable } from "node:stream";
import { finished } from "node:stream/promises";
import type { Image } from "../../lib/contracts/types.js";
import { refused, required } from "../../lib/errors.js";
import { fingerprintOf, isSignedBy, signersAmong, signImage } from "../../lib/images/signatures.js";
import { readPublicKeys, whyUntrusted } from "../../lib/images/trust.js";
import { type CliCommand, type GlobalFlags, notEmpty, repeated } from "../arguments/command.js";
import { storedSource } from "../images/store.js";
import { byteBar } from "../output/byte-bar.js";
import type { Output } from "../output/output.js";
import { type Session, withSession } from "../session/session.js";

/** Hashes every blob on this machine, so that the result does not depend on the server's word. */
async function readWhole(session: Session, image: Image): Promise<void> {
  const { layersOf, readImage, readLayer } = await import("../../lib/images/read-image.js");
  const [source, bar] = [storedSource(session, image), byteBar(session.output, image.name, () => image.sizeBytes)];
  for (const layer of layersOf(await readImage(source)))
    await finished(Readable.from(bar(readLayer(source, layer))).resume());
}

async function signStored(session: Session, name: string, key: KeyObject): Promise<void> {
  const { api, output } = session;
  const { image: found, signatures } = await api.images.getImage({ name });
  const image = required(found, "the image");
  const { digest } = image;
  if (!signatures.some((each) => isSignedBy(key, digest, each)))
    await api.images.addImageSignature({ name, signature: signImage(key, image) });
  const signed = { name: image.name, digest, keys: [fingerprintOf(key)] };
  output.result(signed, [`Signed ${image.name} (${digest}) with the key ${signed.keys}`]);
}

async function verifyStored(session: Session, name: string, keys: KeyObject[]): Promise<void> {
  const { image: found, signatures } = await session.api.images.getImage({ name });
  const image = required(found, "the image");
  const fault = whyUntrusted([keys], image, signatures);
  if (fault) throw refused(fault);
  await readWhole(session, image);
  const signers = signersAmong(keys, image.digest, signatures).map(fingerprintOf);
  session.output.result({ name: image.name, digest: image.digest, keys: signers }, [
    `${image.name} (${image.digest}) is intact, and signed by ${signers.map((key) => `the key ${key}`).join(" and ")}`,
  ]);
}

/** These commands have no spelling without the word `image`, since sealer has no such commands. */
export function addSigningCommands(group: CliCommand, output: Output): void {
  group
    .command("sign")
    .description("sign an image in the store; the signature goes with it into archives and registries")
    .argument("<name>", "the image")
    .requiredOption("--key <file>", "a private key, as cosign or openssl writes it", notEmpty)
    .option("--passphrase-file <file>", "the key's passphrase (default: COSIGN_PASSWORD, or a prompt)", notEmpty)
    .example("shop:v1 --key cosign.key")
    .run(async (flags: GlobalFlags & { key: string; passphraseFile?: string }, name: string) => {
      const { readSigningKey } = await import("../images/signing-key.js");
      const key = await readSigningKey(flags.key, flags.passphraseFile);
      await withSession(output, flags, (session) => signStored(session, name, key));
    });

  const verify = group.command("verify");
  verify
    .description("check that a key has signed an image in the store, and that no byte of the image has changed")
    .argument("<name>", "the image")
    .option("--key <file>", "a file of public keys; may be repeated (default: the setting trustedKeys)", repeated)
    .example("shop:v1 --key cosign.pub")
    .run(async (flags: GlobalFlags & { key?: string[] }, name: string) => {
      const { loadSettings } = await import("../../lib/config/settings.js");
      const files = flags.key ?? [
        loadSettings({}, flags.config).trustedKeys || verify.error("a public key is needed: give it with --key FILE"),
      ];
      const keys = files.flatMap(readPublicKeys);
      await withSession(output, flags, (session) => verifyStored(session, name, keys));
    });
}
