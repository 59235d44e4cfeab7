import { readFileSync } from "node:fs";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { parseClusterfile } from "../../../../lib/clusterfile/parse-clusterfile.js";
import { clusterSpecCodec } from "../../../../lib/contracts/codecs.js";

const full = readFileSync(new URL("../../../fixtures/clusterfiles/full.yaml", import.meta.url), "utf8");
const parse = (content) => parseClusterfile("Clusterfile", Buffer.from(content));
const places = (found) => found.map(({ line, code }) => `${line} ${code}`);

function edited(...edits) {
  return edits.reduce((text, [from, to]) => {
    expect(text).toContain(from);
    return text.replace(from, () => to);
  }, full);
}

test("reads every kind of document, with logins inherited and ranges written out", () => {
  const { spec, problems, warnings } = parse(full);
  expect([problems, warnings]).toEqual([[], []]);
  const worker = {
    roles: ["db", "node"],
    ssh: { user: "deploy", port: 2222, password: "0123" },
    env: { Rack: "4" },
    labels: { "example.com/disk": "ssd" },
    taints: [
      { key: "dedicated", value: "db", effect: "NoSchedule", remove: false },
      { key: "old-key", effect: "", remove: true },
    ],
  };
  const script = 'mkdir -p /data\necho "$Rack"\n';
  expect(spec).toMatchObject({
    name: "harbour",
    agentPool: "default",
    dataRoot: "/var/lib/sealer/data",
    env: { Site: "Zürich", DbPassword: "env-s3cret=x" },
    registry: { domain: "hub.example", port: 5000, password: "hub-s3cret", ha: false, external: false },
    hostAliases: [{ address: "192.0.2.200", names: ["nfs.example"] }],
    hosts: [
      { address: "192.0.2.1", roles: ["master"], ssh: { password: "ssh-s3cret" } },
      { address: "192.0.2.10", ...worker },
      { address: "192.0.2.11", ...worker },
    ],
    hooks: [
      { name: "mount-disk", phase: "pre-init-host", roles: ["db"], script },
      { name: "mount-disk", phase: "post-install", roles: [], script },
    ],
    configs: [{ path: "etc/values.yaml", merge: true, data: "token: config-s3cret\n" }],
  });
  const kubelet = JSON.parse(spec.kubeadmDocuments.KubeletConfiguration);
  expect(kubelet).toMatchObject({ maxPods: 200, failSwapOn: false, systemReserved: { cpu: "1" } });
});

test("decrypts the cluster's password and leaves a host's own plain", () => {
  const { spec } = parse(edited(["ssh-s3cret", "uGca43t864qibQ0Q6jLbuQ==\n    encrypted: true"]));
  expect(spec.hosts.map((host) => host.ssh.password)).toEqual(["dummy-password", "0123", "0123"]);
});

test("the manual's examples are a valid Clusterfile", () => {
  const manual = ["clusterfile", "plugins"]
    .map((page) => readFileSync(new URL(`../../../../docs/reference/${page}.md`, import.meta.url), "utf8"))
    .join("");
  const examples = [...manual.matchAll(/^```yaml\n(.*?)^```/gms)].map(([, example]) => example);
  expect(parse(examples.join("---\n"))).toMatchObject({ problems: [], warnings: [] });
});

describe("faults", () => {
  test.each([
    ["a tab", "    user:", "\tuser:", "12 INVALID_YAML"],
    ["a password read as an alias", "ssh-s3cret", "*s3cret", "13 INVALID_YAML"],
    ["a password read as a tag", "ssh-s3cret", "!s3cret", "13 INVALID_YAML"],
    ["a password read as an anchor", "ssh-s3cret", "&s3cret", "13 INVALID_YAML"],
    ["a password that holds a colon", "ssh-s3cret", "s3cret: x", "13 INVALID_YAML"],
    ["a password cut at a comma", "ssh:\n        passwd: 0123", "ssh: {passwd: a,s3cret}", "31 INVALID_YAML"],
    ["bad ciphertext", "ssh-s3cret", "s3cret\n    encrypted: true", "13 BAD_ENCRYPTED_PASSWORD"],
    ["a key in place of its path", "user: deploy", "pk: BEGIN PRIVATE KEY s3cret", "12 INVALID_PATH"],
    ["a login in an address", "[192.0.2.1]", "[root:s3cret@192.0.2.1]", "27 INVALID_ADDRESS"],
    ["a login in the image's name", "image: example", "image: me:s3cret@hub.example", "6 INVALID_IMAGE_NAME"],
    ["a login in the registry's name", "domain: ", "domain: me:s3cret@", "19 INVALID_HOST_NAME"],
    ["a space around an env's =", "DbPassword=", "DbPassword =", "10 INVALID_ENV"],
    ["a repeated key", "user: deploy", "port: 22", "14 DUPLICATE_KEY"],
    ["a repeated address", "[192.0.2.1]", "[192.0.2.11]", "29 DUPLICATE_ADDRESS"],
    ["mixed families", "[192.0.2.1]", "['2001:db8::1']", "29 MIXED_ADDRESS_FAMILIES"],
    ["no master", "[master]", "[node]", "26 NO_MASTER"],
    ["no image", "example/kubernetes:v1.34.3", "", "6 MISSING_FIELD"],
    ["no Cluster", "kind: Cluster", "kind: Clustre", "1 NO_CLUSTER"],
    ["two Clusters", "kind: KubeletConfiguration", "kind: Cluster", "60 DUPLICATE_DOCUMENT"],
    ["a name that climbs", "harbour", "../etc", "4 INVALID_CLUSTER_NAME"],
    ["a path that climbs", "etc/values", "etc/../../values", "55 INVALID_PATH"],
    ["an absolute path", "etc/values", "/etc/values", "55 INVALID_PATH"],
    ["a port out of range", '"2222"', "65536", "14 INVALID_PORT"],
    ["an unknown effect", "db:NoSchedule", "db:Never", "36 INVALID_TAINT"],
    ["a bad label", "disk: ssd", "disk: very fast", "35 INVALID_LABEL"],
    ["a mistyped phase", "pre-init-host", "pre-init-hots", "44 UNKNOWN_PHASE"],
    ["a host hook without scope", "  scope: db\n", "", "42 MISSING_SCOPE"],
    ["a mistyped strategy", "merge", "mrege", "56 INVALID_STRATEGY"],
    ["a compiled plugin", "SHELL", "MY_SO", "43 UNSUPPORTED_PLUGIN"],
    ["two generations", "  hosts:", "  masters: {ipList: [192.0.2.9]}\n  hosts:", "27 MIXED_GENERATIONS"],
    ["a NUL", "harbour", "har\0bour", "4 NUL_IN_TEXT"],
  ])("%s is reported on its line, without a secret", (_, from, to, expected) => {
    const { problems, warnings } = parse(edited([from, to]));
    expect(places(problems)).toEqual([expected]);
    expect(problems[0]).toMatchObject({ file: "Clusterfile", next: expect.stringMatching(/\w/) });
    expect(JSON.stringify([problems, warnings])).not.toContain("s3cret");
  });

  test("all are reported at once, in file order, past a broken document", () => {
    const text = edited(["merge", "mrege"], ["SHELL", "@SHELL"], ["[master]", "[node]"], ['"2222"', "ssh"]);
    expect(places(parse(text).problems)).toEqual([
      "14 INVALID_PORT",
      "26 NO_MASTER",
      "43 INVALID_YAML",
      "56 INVALID_STRATEGY",
    ]);
  });

  test.each([
    ["taints:", "taint:", "36 UNKNOWN_FIELD", "taints"],
    ["scope: db", "scope: dbs", "45 NO_EFFECT", "write db"],
    ["Site=Zürich", "RegistryURL=s3cret", "9 NO_EFFECT", "remove"],
    ["Site=Zürich", "DbPassword=s3cret", "10 REPEATED_ENV", "keep one"],
  ])("%s changed to %s is a warning", (from, to, expected, advice) => {
    const { problems, warnings } = parse(edited([from, to]));
    expect([problems, places(warnings)]).toEqual([[], [expected]]);
    expect(warnings[0].next).toContain(advice);
    expect(JSON.stringify(warnings)).not.toContain("s3cret");
  });

  test.each([
    ["Markdown fence", `\`\`\`yaml\n${full}\`\`\`\n`],
    ["special space", full.replace("apiVersion: ", "apiVersion:\u00a0")],
    ["special space", full.replace("    user", "\u00a0\u00a0\u00a0\u00a0user")],
  ])("a pasted %s is named as the cause (%#)", (cause, text) => {
    expect(
      parse(text)
        .problems.map(({ message }) => message)
        .join(),
    ).toContain(cause);
  });

  const laughs = Array.from({ length: 12 }, (_, n) => `a${n + 1}: &a${n + 1} [${`*a${n},`.repeat(9)}]`).join("\n");
  test.each([
    ["an empty file", "", "NO_CLUSTER"],
    ["Latin-1", Buffer.from(full, "latin1"), "BAD_ENCODING"],
    ["aliases of aliases", `a0: &a0 x\n${laughs}`, "YAML_TOO_LARGE"],
    ["endless nesting", "[".repeat(50_000), "YAML_TOO_DEEP"],
  ])("%s is refused", (_, content, code) => {
    expect(parse(content).problems.map((problem) => problem.code)).toEqual([code]);
  });
});

const utf16 = (text) => Buffer.from(text, "utf16le");
test.each([
  ["Windows line ends", full.replaceAll("\n", "\r\n")],
  ["old Mac line ends", full.replaceAll("\n", "\r")],
  ["a byte-order mark", `\ufeff${full}`],
  ["parts joined with their marks", full.replaceAll("---\n", "---\n\ufeff")],
  ["UTF-16, as PowerShell writes", utf16(`\ufeff${full}`)],
  ["big-endian UTF-16", utf16(`\ufeff${full}`).swap16()],
  ["no last newline", full.trimEnd()],
  ["empty documents and end markers", `---\n# ours\n---\n${full.replaceAll("---\n", "...\n---\n")}---\n`],
  ["documents in another order", full.split("---\n").reverse().join("---\n")],
  ["keys in another case", full.replace("hostAliases", "hostaliases").replace("passwd", "Passwd")],
  ["sealer's bookkeeping", full.replace("harbour\n", "harbour\n  creationTimestamp: null\nstatus: {}\n")],
  ["a lone value for a list", full.replace("[master]", "master").replace("[192.0.2.1]", "192.0.2.1")],
  ["a merge key", full.replace("user: deploy", "<<: {user: deploy, port: 1}")],
])("a file with %s means the same", (_, content) => {
  expect(parse(content)).toMatchObject({ spec: parse(full).spec, problems: [], warnings: [] });
});

test.each([
  ["little-endian UTF-16", utf16("kind: Cluster\n"), 1],
  ["big-endian UTF-16", utf16("kind: Cluster\n").swap16(), 1],
  ["Latin-1", Buffer.from("kind: Cluster\n# caf\u00e9\n", "latin1"), 2],
])("%s without a byte-order mark is refused, with the line and the cause", (_, content, line) => {
  expect(parse(content).problems).toMatchObject([{ line, message: expect.stringContaining("byte-order mark") }]);
});

test("a replacement character that is really in the file is no damage", () => {
  expect(parse(`# \ufffd\n${full}`).problems).toEqual([]);
});

describe("for any input", () => {
  const options = { seed: 1, numRuns: 400 };

  test("a damaged file gives a spec or a placed problem, and never a secret", () => {
    const marks = [..."\n\t :-#&*!|>'\"[]{},?%@`\\", "", "\n---\n", ": ", "\n  ", "<<: "];
    const damage = fc.tuple(fc.nat(full.length), fc.nat(12), fc.constantFrom(...marks));
    const check = (damages) => {
      const text = damages.reduce((old, [at, cut, mark]) => old.slice(0, at) + mark + old.slice(at + cut), full);
      const { spec, problems, warnings } = parse(text);
      if (problems.length === 0) expect(spec.hosts.some((host) => host.roles.includes("master"))).toBe(true);
      for (const found of [...problems, ...warnings]) {
        expect(found.line).toBeGreaterThan(0);
        expect(found.line).toBeLessThanOrEqual(text.split("\n").length);
        expect(JSON.stringify(found)).not.toContain("s3cret");
      }
    };
    fc.assert(fc.property(fc.array(damage, { minLength: 1, maxLength: 3 }), check), options);
  });

  test("a quoted password or env value arrives unchanged", () => {
    const value = fc.string({
      unit: fc.oneof(fc.constantFrom(..."\"'$`\\\n\r #:="), fc.string({ unit: "grapheme", maxLength: 1 })),
      minLength: 1,
    });
    const check = (text) => {
      fc.pre(text !== "");
      const { spec } = parse(
        edited(["ssh-s3cret", JSON.stringify(text)], ["Site=Zürich", JSON.stringify(`Site=${text}`)]),
      );
      expect([spec.ssh.password, spec.env.Site]).toEqual([text, text]);
    };
    fc.assert(fc.property(value, check), { ...options, numRuns: 100 });
  });
});

test("only the exact names of built-in env entries are reserved", () => {
  const { spec, warnings } = parse(edited(["Site=Zürich", "RegistryURLMirror=mine"]));
  expect([spec.env.RegistryURLMirror, warnings]).toEqual(["mine", []]);
});

test("a file's model reads back from storage unchanged", () => {
  const { spec } = parse(full);
  expect(clusterSpecCodec.decode(clusterSpecCodec.encode(spec))).toEqual(spec);
});
