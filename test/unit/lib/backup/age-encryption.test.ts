import { randomBytes } from "node:crypto";
import { Readable } from "node:stream";
import { buffer } from "node:stream/consumers";
import { generateX25519Identity, identityToRecipient } from "age-encryption";
import fc from "fast-check";
import { expect, test } from "vitest";
import { decryptBackup, encryptBackup } from "../../../../lib/backup/age-encryption.js";
import { recipientFault } from "../../../../lib/secrets/age-recipient.js";

const identity = await generateX25519Identity();
const recipient = await identityToRecipient(identity);

test("a recipient with any one character mistyped is refused", () => {
  expect(recipientFault(recipient)).toBeUndefined();
  const property = fc.property(fc.nat(61), fc.constantFrom(..."qpzry9x8gf2tvdw0s3jn54khce6mua7lB1 "), (at, typed) => {
    fc.pre(recipient[at] !== typed);
    expect(recipientFault(recipient.slice(0, at) + typed + recipient.slice(at + 1))).toBeDefined();
  });
  fc.assert(property, { seed: 20_261_231, numRuns: 500 });
});

test("a stream comes back whole, however it is cut into pieces", async () => {
  const sizes = fc.constantFrom(1, 65_535, 65_536, 65_537, 131_072);
  const property = fc.asyncProperty(sizes, fc.nat(300), async (size, cut) => {
    const clear = randomBytes(size);
    const file = await buffer((await encryptBackup(Readable.from([clear]), { recipients: [recipient] })).content);
    const pieces = Readable.from([file.subarray(0, cut), file.subarray(cut)]);
    const { content } = await decryptBackup(pieces, () => ({ identities: [identity] }));
    expect((await buffer(content)).equals(clear)).toBe(true);
  });
  await fc.assert(property, { seed: 20_261_231, numRuns: 20 });
});

test("encryption reads no further ahead than its reader", async () => {
  let sent = 0;
  async function* endless() {
    for (;;) yield Buffer.alloc(65_536, sent++);
  }
  let received = 0;
  for await (const _chunk of (await encryptBackup(endless(), { recipients: [recipient] })).content)
    if (++received === 50) break;
  expect(sent).toBeLessThan(60);
});
