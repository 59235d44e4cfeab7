import { Readable } from "node:stream";
import fc from "fast-check";
import { expect, test } from "vitest";
import { inParts } from "../../../../lib/backup/backup-file.js";
import { Bucket } from "../../../../lib/backup/bucket.js";
import { refusal, signedHeaders, textIn } from "../../../../lib/backup/s3-request.js";
import { describeObject, expiredBackups, newBackupKey } from "../../../../lib/backup/stored-backups.js";

const bucket = new Bucket({}, "bucket");
const RUNS = { seed: 1, numRuns: 300 };

function stored({ minute, series = "own", clusterId = "id", folder = "f", checked = true }) {
  const origin = { cluster: "c", clusterId, series, createdAt: new Date(minute * 60_000).toISOString() };
  return describeObject(bucket, { key: newBackupKey(folder, origin, { isEncrypted: true }), sizeBytes: 1 }, checked);
}

test("a backup's key tells its cluster, series and time, and no id of a host's choosing leaves the folder", () => {
  expect(stored({ minute: 1, folder: "" })).toEqual({
    url: "s3://bucket/c/19700101T000100.000Z-id-own.tar.gz.age",
    ...{ cluster: "c", clusterId: "id", series: "own", createdAt: "1970-01-01T00:01:00.000Z" },
    ...{ sizeBytes: 1, checked: true },
  });
  const staysInFolder = fc.property(fc.string({ unit: fc.constantFrom(..."a-/.\n") }), (clusterId) => {
    expect(stored({ minute: 1, clusterId }).url).toMatch(/^s3:\/\/bucket\/f\/c\/[\dT.]+Z-\w+-own\.tar\.gz\.age$/);
  });
  fc.assert(staysInFolder, RUNS);
});

test("a steady schedule keeps exactly `keep` backups", () => {
  const all = [0, 61, 122, 183, 244].map((minute) => stored({ minute }));
  expect(expiredBackups(all, all[4], { keep: 3, everySeconds: 3_600 })).toEqual([all[1], all[0]]);
});

test("retention spares the latest, other series, the kept span, and `keep` good backups", () => {
  const backups = fc.uniqueArray(
    fc.record({
      minute: fc.integer({ min: 0, max: 1_100 }).filter((minute) => minute !== 1_000),
      series: fc.constantFrom("own", "own", "own", "other", "manual"),
      clusterId: fc.constantFrom("id", "id", "id", "namesake"),
      folder: fc.constantFrom("f", "f", "f", "f/c"),
      checked: fc.boolean(),
    }),
    { selector: ({ minute }) => minute, maxLength: 40, size: "max" },
  );
  let deletions = 0;
  const property = fc.property(backups, fc.integer({ min: 1, max: 5 }), (others, keep) => {
    const latest = stored({ minute: 1_000 });
    const all = [latest, ...others.map(stored)];
    const expired = expiredBackups(all, latest, { keep, everySeconds: 3_600 });
    const isOwn = ({ url }) => /^s3:\/\/bucket\/f\/c\/[^/]+-id-own\./.test(url);
    const good = all.filter((each) => isOwn(each) && each.checked && each.createdAt <= latest.createdAt);
    for (const each of expired) {
      expect([isOwn(each), Date.parse(each.createdAt) < (1_000 - (keep - 1) * 60) * 60_000]).toEqual([true, true]);
      const newer = good.filter((other) => other.createdAt > each.createdAt && !expired.includes(other));
      expect(newer.length).toBeGreaterThanOrEqual(keep);
    }
    deletions += expired.length;
  });
  fc.assert(property, RUNS);
  expect(deletions).toBeGreaterThan(100);
});

test("all parts but the last have one size, however the chunks fall", async () => {
  const sizes = [];
  const chunks = [10, 30, 9].map((mebibytes) => Buffer.alloc(mebibytes * 2 ** 20));
  for await (const part of inParts(Readable.from(chunks))) sizes.push(part.length / 2 ** 20);
  expect(sizes).toEqual([16, 16, 16, 1]);
});

test("the signature of a virtual-hosted request is the one in the example of S3's API reference", () => {
  const access = {
    ...{ endpoint: "https://s3.amazonaws.com", region: "us-east-1", virtualHosted: true },
    ...{ accessKeyId: "AKIAIOSFODNN7EXAMPLE", secretAccessKey: "wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY" },
  };
  const request = { method: "GET", bucket: "examplebucket", query: { prefix: "J", "max-keys": "2" } };
  expect(signedHeaders(access, request, new Date("2013-05-24T00:00:00Z")).authorization).toContain(
    "Signature=34b48302e7b5fa45bde8084f4b7868a86f0a534bc59db6670ed5711ef69dc6f7",
  );
});

test("any text survives XML, and an answer that is not S3's is not quoted", () => {
  const escaped = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll('"', "&#34;");
  const property = fc.property(fc.array(fc.constantFrom("&", "amp;", "<", '"', "</Key>", "a")), (pieces) => {
    const text = pieces.join("");
    expect(textIn(`<KeyCount>1</KeyCount><Key>${escaped(text)}</Key>`, "Key")).toBe(text);
    expect(refusal({ endpoint: "E" }, { purpose: "list" }, 404, text).message).toBe("cannot list at E: HTTP 404");
  });
  fc.assert(property, RUNS);
});
