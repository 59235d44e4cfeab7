import { readFileSync } from "node:fs";
import fc from "fast-check";
import { expect, test } from "vitest";
import { findVersions, tagsInKubeadmSource } from "../../../deploy/base-image/find-versions.js";
import * as releases from "../../../deploy/base-image/releases.js";
import { chooseVersions, NEWEST_KNOWN_MINOR } from "../../../deploy/base-image/versions.js";
import { packagePath } from "../../../lib/package-path.js";

const MINORS = Array.from({ length: NEWEST_KNOWN_MINOR - 21 }, (_, index) => 22 + index);
const NEXT = `1.${NEWEST_KNOWN_MINOR + 1}`;
const SOURCE = `https://raw.githubusercontent.com/kubernetes/kubernetes/v${NEXT}.2/cmd/kubeadm/app/constants/constants.go`;
const MARKER = `https://dl.k8s.io/release/stable-${NEXT}.txt`;

/** In the form of kubeadm's constants.go, with names that look alike. */
const constants = (pause: string, coredns: string, etcd: string) => `const (
\t// MinExternalEtcdVersion is older than DefaultEtcdVersion = "3.4.0-0"
\tMinExternalEtcdVersion = "3.5.24-0"
\tDefaultEtcdVersion = "${etcd}"
\tCoreDNSImageName = "coredns"
\tCoreDNSVersion   = "${coredns}"
\tPauseVersion = "${pause}"
)`;
const serving = (texts: Record<string, string>) => ({
  text: async (address: string) => texts[address] ?? Promise.reject(new Error(`${address} answered with status 404`)),
});
const problemOf = (attempt: Promise<unknown>) =>
  attempt.then(
    () => undefined,
    ({ problems }) => problems[0],
  );

test("the versions of every minor", async () => {
  const rows = MINORS.map((minor) => Object.entries(chooseVersions(`1.${minor}.0`)).map((pair) => pair.join("=")));
  await expect(rows.map((row) => `${row.join(" ")}\n`).join("")).toMatchFileSnapshot("golden/versions.txt");
});

test("what Kubernetes 1.37 is made of", async () => {
  const versions = chooseVersions("1.37.3");
  const addresses = [
    ...releases.kubernetesRelease("kubeadm", versions.kubernetes, "arm64"),
    ...Object.values(releases.releasesOf(versions, "arm64")).flat(),
    ...[releases.flannelManifest(versions), releases.proxyImage(versions), ...releases.controlPlaneImages(versions)],
  ];
  await expect(`${addresses.join("\n")}\n`).toMatchFileSnapshot("golden/downloads-1.37.txt");
});

test("the manual gives every version of the table", () => {
  const manual = readFileSync(packagePath("docs/reference/base-image.md"), "utf8");
  for (const minor of MINORS) {
    const {
      kubernetes: _asked,
      crictl: _ofTheMinor,
      pause: _pause,
      coredns: _coredns,
      ...parts
    } = chooseVersions(`1.${minor}.0`);
    for (const version of Object.values(parts)) expect(manual.includes(version), version).toBe(true);
  }
});

test("a known release asks upstream nothing, and a minor alone asks for its newest patch", async () => {
  expect(await findVersions("v1.37.1", [], serving({}))).toMatchObject({ kubernetes: "1.37.1" });
  const upstream = serving({ "https://dl.k8s.io/release/stable-1.37.txt": "v1.37.3\n" });
  expect(await findVersions("1.37", [], upstream)).toEqual(chooseVersions("1.37.3"));
});

test.each(["<html>Sign in</html>", "v1.3.7", "v1.370.1", "v1.37.0-rc.1", "v1.37.3/../x", undefined])(
  "the answer %s is no newest patch",
  async (text) => {
    expect(
      await problemOf(findVersions("1.37", [], serving({ "https://dl.k8s.io/release/stable-1.37.txt": text }))),
    ).toMatchObject({
      code: "BAD_KUBERNETES_VERSION",
      next: expect.stringContaining("all three numbers, as in 1.37.0"),
    });
  },
);

test("a minor past the table takes kubeadm's own tags, and never an earlier patch of etcd", async () => {
  const newest = chooseVersions(`1.${NEWEST_KNOWN_MINOR}.0`);
  const find = (etcd: string, ...overrides: string[]) =>
    findVersions(NEXT, overrides, serving({ [MARKER]: `v${NEXT}.2`, [SOURCE]: constants("3.11", "v1.15.0", etcd) }));
  const tags = { kubernetes: `${NEXT}.2`, pause: "3.11", coredns: "v1.15.0" };
  expect(await find("3.99.0-0")).toEqual({ ...newest, ...tags, etcd: "3.99.0-0" });
  expect(await find(newest.etcd.replace(/\d+-0$/, "0-0"), "pause=4")).toEqual({ ...newest, ...tags, pause: "4" });
});

test.each([
  ["is out of reach", undefined, "status 404"],
  ["has another form", constants("3.11", "", "3.8.0-0"), "has no CoreDNSVersion"],
])("if kubeadm's source %s, the error names the flags, and they work", async (_, source, cause) => {
  const upstream = serving({ [SOURCE]: source });
  expect(await problemOf(findVersions(`${NEXT}.2`, ["etcd=3.8.1-0"], upstream))).toMatchObject({
    message: expect.stringContaining(cause),
    next: expect.stringMatching(/kubeadm config images list .* --with pause=TAG,coredns=TAG$/),
  });
  const given = ["etcd=3.8.1-0", "pause=3.11", "coredns=v1.15.0"];
  expect(await findVersions(`${NEXT}.2`, given, upstream)).toMatchObject({ coredns: "v1.15.0", etcd: "3.8.1-0" });
});

test("no part goes back from one minor to the next", () => {
  for (const minor of MINORS.slice(1)) {
    const [before, after] = [chooseVersions(`1.${minor - 1}.0`), chooseVersions(`1.${minor}.0`)];
    for (const [part, version] of Object.entries(after))
      expect
        .soft(version.localeCompare(before[part], "en", { numeric: true }), `${part} in 1.${minor}`)
        .toBeGreaterThanOrEqual(0);
  }
});

test("kubeadm's tags are found in any surroundings, and nothing but a tag is taken", () => {
  const tag = fc.stringMatching(/^v?\d[\w.-]{0,12}$/);
  const property = fc.property(tag, tag, tag, fc.string(), (pause, coredns, etcd, noise) => {
    expect(tagsInKubeadmSource(`// ${noise}\n${constants(pause, coredns, etcd)}${noise}`)).toEqual({
      pause,
      coredns,
      etcd,
    });
    expect(tagsInKubeadmSource(constants(`1/${noise}`, coredns, etcd))).toEqual({ coredns, etcd });
  });
  fc.assert(property, { seed: 20_261_231, numRuns: 300 });
});
