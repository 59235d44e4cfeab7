import { randomBytes } from "node:crypto";
import { Readable } from "node:stream";
import { buffer } from "node:stream/consumers";
import { gunzipSync, gzipSync } from "node:zlib";
import fc from "fast-check";
import { expect, test } from "vitest";
import { readBackup, writeBackup } from "../../../../lib/backup/backup-file.js";
import { backupManifestCodec } from "../../../../lib/contracts/codecs.js";

const SNAPSHOT = randomBytes(200_000);
const manifestOf = (more = {}) =>
  backupManifestCodec.create({
    version: 1,
    createdAt: "2026-01-02T03:04:05.000Z",
    state: { cluster: "c" },
    controlPlane: { files: { "/etc/kubernetes/pki/ca.key": "the key" } },
    ...more,
  });
const write = (manifest = manifestOf(), source = Readable.from([SNAPSHOT])) =>
  buffer(writeBackup(manifest, SNAPSHOT.length, source));

async function read(file) {
  let snapshot: Buffer;
  const checked = await readBackup(Readable.from([file]), async (data) => {
    snapshot = await buffer(data);
  });
  return { ...checked, snapshot };
}

const DAMAGED = { kind: "FAILURE_KIND_INPUT", problems: [{ code: "DAMAGED_BACKUP" }] };
// Of gzip's header, the time and the system's name mean nothing.
const GZIP_HEADER_BYTES = 10;

test("what is written is read back", async () => {
  const { manifest, snapshot, snapshotBytes } = await read(await write());
  expect([manifest, snapshot.equals(SNAPSHOT), snapshotBytes]).toEqual([manifestOf(), true, SNAPSHOT.length]);
});

test("a file that is cut off or has a changed byte, anywhere, is refused", async () => {
  const file = await write();
  const place = fc.oneof(
    fc.nat(file.length - 1),
    fc.nat(600),
    fc.integer({ min: file.length - 8, max: file.length - 1 }),
  );
  const property = fc.asyncProperty(place, async (at) => {
    await expect(read(file.subarray(0, at))).rejects.toMatchObject(DAMAGED);
    const changed = Buffer.from(file);
    changed[Math.max(at, GZIP_HEADER_BYTES)] ^= 0xff;
    await expect(read(changed)).rejects.toMatchObject(DAMAGED);
  });
  await fc.assert(property, { seed: 20_261_225, numRuns: 150 });
});

test("damage from before it was compressed is found by the checksums", async () => {
  const archive = gunzipSync(await write());
  archive[archive.length >> 1] ^= 1;
  await expect(read(gzipSync(archive))).rejects.toThrow("do not match SHA256SUMS");
});

test("a newer format, a stray path and another kind of file are refused", async () => {
  await expect(read(await write(manifestOf({ version: 2 })))).rejects.toThrow("format version 2");
  await expect(read(await write(manifestOf({ controlPlane: { files: { "../x": "" } } })))).rejects.toMatchObject(
    DAMAGED,
  );
  for (const other of [Buffer.from("kind: Cluster"), gzipSync("kind: Cluster"), gzipSync(Buffer.alloc(1024))]) {
    await expect(read(other)).rejects.toMatchObject(DAMAGED);
  }
});

test("a snapshot that fails or falls short makes no file", async () => {
  async function* failing() {
    yield SNAPSHOT;
    throw new Error("the checksum is wrong");
  }
  await expect(write(manifestOf(), failing())).rejects.toThrow("the checksum is wrong");
  await expect(write(manifestOf(), Readable.from([SNAPSHOT.subarray(1)]))).rejects.toThrow();
});

test("the registry's contents come back whole, across parts", async () => {
  const chunks = Array.from({ length: 17 }, (_, index) => Buffer.alloc(1024 * 1024, index));
  const file = await buffer(
    writeBackup(manifestOf(), SNAPSHOT.length, Readable.from([SNAPSHOT]), Readable.from(chunks)),
  );
  const kept = {};
  const keep = async (data, what) => Object.assign(kept, { [what]: await buffer(data) });
  await readBackup(Readable.from([file]), keep);
  expect([kept.snapshot.equals(SNAPSHOT), kept.registry.equals(Buffer.concat(chunks))]).toEqual([true, true]);
  const changed = gunzipSync(file);
  changed[changed.length >> 1] ^= 1;
  await expect(readBackup(Readable.from([gzipSync(changed, { level: 1 })]), keep)).rejects.toMatchObject(DAMAGED);
});
