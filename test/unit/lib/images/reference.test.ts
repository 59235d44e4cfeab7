import { expect, test } from "vitest";
import { formatReference, imageKey, parseReference } from "../../../../lib/images/reference.js";

const DIGEST = `sha256:${"a".repeat(64)}`;

test.each([
  ["nginx", "docker.io/library/nginx:latest", false],
  ["team/a__b-c.d:V_1", "docker.io/team/a__b-c.d:V_1", false],
  ["host:5000", "docker.io/library/host:5000", false],
  ["index.docker.io/nginx:1", "docker.io/library/nginx:1", true],
  ["Host.test:5000/a/b", "host.test:5000/a/b:latest", true],
  ["localhost/a", "localhost/a:latest", true],
  ["[::1]:5000/a:1", "[::1]:5000/a:1", true],
  [`a@${DIGEST}`, `docker.io/library/a@${DIGEST}`, false],
  [`a:1@${DIGEST}`, `docker.io/library/a:1@${DIGEST}`, false],
])("%s is %s", (text, whole, namesRegistry) => {
  const reference = parseReference(text);
  expect([formatReference(reference), reference.namesRegistry]).toEqual([whole, namesRegistry]);
});

test("what Docker refuses is no reference", () => {
  const texts = [
    "",
    "A",
    "a:",
    "a b",
    "a//b",
    "a.test/../b",
    "a:-1",
    "a@sha256:1",
    "https://a.test/b",
    "a:99999/b",
    "a\n",
  ];
  expect(texts.filter(parseReference)).toEqual([]);
});

test.each([
  ["k:latest", "k localhost/k library/k docker.io/k docker.io/library/k:latest index.docker.io/library/k"],
  ["team/k:1", "team/k:1 docker.io/team/k:1"],
  ["host.test:5000/k:latest", "host.test:5000/k Host.test:5000/k"],
])("the store knows %s as any of %s", (key, names) => {
  expect(new Set(names.split(" ").map(imageKey))).toEqual(new Set([key]));
});
