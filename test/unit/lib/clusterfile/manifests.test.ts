import { expect, test } from "vitest";
import { containerImagesIn, parseManifests } from "../../../../lib/clusterfile/manifests.js";

const parse = (text) => parseManifests([{ path: "app.yaml", text }]);
const HEAD = "apiVersion: v1\nkind: Thing\nmetadata: {name: a}\n";

test.each([
  ["0644", 420],
  ["on", true],
  ["'on'", "on"],
  ["2020-01-02", "2020-01-02"],
  ["12:30", "12:30"],
  ["=", "="],
  ["", null],
  ["!!str 5", "5"],
  ["{a: &x {b: 1}, c: {<<: *x, d: 2}}", { a: { b: 1 }, c: { b: 1, d: 2 } }],
])("%j is read as Kubernetes reads it", (written, value) => {
  expect(parse(`${HEAD}value: ${written}`)[0].value).toEqual(value);
});

test("empty documents are skipped, and a List is opened", () => {
  const list = { apiVersion: "v1", kind: "List", items: [{ apiVersion: "v1", kind: "Item", metadata: { name: "b" } }] };
  expect(
    parse(`---\n# only a comment\n---\n${HEAD}---\n---\n${JSON.stringify(list)}\n`).map(({ kind }) => kind),
  ).toEqual(["Thing", "Item"]);
});

test.each([`${HEAD}password: [s3cret`, "kind: Secret\npassword: s3cret", "s3cret"])(
  "%j is refused without being quoted",
  (text) => {
    let problems = [];
    try {
      parse(text);
    } catch (error) {
      problems = error.problems;
    }
    expect(problems).toMatchObject([{ code: "INVALID_MANIFEST" }]);
    expect(JSON.stringify(problems)).not.toContain("s3cret");
  },
);

test("only containers name images", () => {
  const spec = {
    jobTemplate: { initContainers: [{ image: "a" }], containers: [{ image: "b" }, null] },
    image: "logo.png",
  };
  expect(containerImagesIn({ spec })).toEqual(["a", "b"]);
});
