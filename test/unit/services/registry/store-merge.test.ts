import { spawnSync } from "node:child_process";
import { mkdirSync, mkdtempSync, readFileSync, rmSync, utimesSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { gunzipSync } from "node:zlib";
import fc from "fast-check";
import { expect, onTestFinished, test } from "vitest";
import { sha256 } from "../../../../lib/digest.js";
import { parseListing, pathsToCopy, storeScript } from "../../../../services/registry/replicas/store-listing.js";

const blobPath = (text) => `blobs/sha256/${sha256(text).slice(0, 2)}/${sha256(text)}/data`;
const TAG = "repositories/team/app/_manifests/tags/v1/current/link";

/** A store in a temporary folder, which is all that these scripts touch. */
function replica() {
  const rootfs = join(mkdtempSync(join(tmpdir(), "slipway-store-")), "it's a folder");
  onTestFinished(() => rmSync(dirname(rootfs), { recursive: true }));
  const fileAt = (path) => join(rootfs, "registry/docker/registry/v2", path);
  const run = (file, variables, input) =>
    spawnSync("bash", ["-c", storeScript(file, { rootfs, ...variables })], { input });
  const write = (path, content, time = 0) => {
    mkdirSync(dirname(fileAt(path)), { recursive: true });
    writeFileSync(fileAt(path), content);
    utimesSync(fileAt(path), time, time);
  };
  const list = () =>
    parseListing(gunzipSync(Buffer.from(run("list-replica.sh").stdout.toString(), "base64")).toString());
  return {
    write,
    list,
    run,
    read: (path) => readFileSync(fileAt(path), "utf8"),
    push(text, time) {
      write(blobPath(text), text);
      write(`repositories/team/app/_manifests/revisions/sha256/${sha256(text)}/link`, `sha256:${sha256(text)}`);
      write(TAG, `sha256:${sha256(text)}`, time);
    },
    takeFrom(source, meanwhile = () => undefined) {
      const paths = pathsToCopy(source.list(), list());
      run("receive-files.sh", { arrival: "a" }, source.run("send-files.sh", { paths }).stdout);
      meanwhile();
      return run("merge-arrival.sh", { arrival: "a" }).status;
    },
  };
}

test("replicas end with all blobs and the tag that was pushed last, whatever was cut off", () => {
  const [a, b] = [replica(), replica()];
  a.push("first", 100.25);
  a.write(blobPath("second"), "sec");
  a.write("repositories/team/app/_uploads/1/data", "under way");
  b.push("second", 100.5);
  b.write("repositories/team/app/_manifests/tags/empty/current/link", "");
  expect([a.takeFrom(b), b.takeFrom(a)]).toEqual([0, 0]);
  expect([a.read(TAG), a.read(blobPath("second")), b.read(blobPath("first"))]).toEqual([
    `sha256:${sha256("second")}`,
    "second",
    "first",
  ]);
  expect([a.list().size, pathsToCopy(a.list(), b.list()), pathsToCopy(b.list(), a.list())]).toEqual([5, [], []]);
});

test("a tag that is pushed during the copy stays", () => {
  const [a, b] = [replica(), replica()];
  b.push("older", 100);
  expect(a.takeFrom(b, () => a.push("newer", 200))).toBe(0);
  expect(a.read(TAG)).toBe(`sha256:${sha256("newer")}`);
});

test("a blob that does not match its name spreads to no other replica", () => {
  const [a, b] = [replica(), replica()];
  b.push("sound", 100);
  b.write(blobPath("sound"), "rotten");
  expect([a.takeFrom(b), a.list().size]).toEqual([1, 0]);
});

test("replicas agree after each has taken from the others, in any order", () => {
  const file = (value) => fc.record({ value, changedAt: fc.nat(2) });
  const files = {
    tag: file(fc.constantFrom("sha256:a", "sha256:b", "sha256:c")),
    blob: file(fc.constantFrom("9", "10")),
  };
  const listing = fc.record(files, { requiredKeys: [] }).map((each) => new Map(Object.entries(each)));
  const property = fc.property(
    fc.array(listing, { minLength: 3, maxLength: 3 }),
    fc.shuffledSubarray([0, 1, 2], { minLength: 3 }),
    (all, order) => {
      for (const target of order.map((index) => all[index])) {
        for (const source of all) for (const path of pathsToCopy(source, target)) target.set(path, source.get(path));
      }
      for (const path of ["tag", "blob"]) expect(new Set(all.map((each) => each.get(path)?.value)).size).toBe(1);
    },
  );
  fc.assert(property, { seed: 20_261_225, numRuns: 2_000 });
});
