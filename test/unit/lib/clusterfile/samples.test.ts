import { readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { parseClusterfile } from "../../../../lib/clusterfile/parse-clusterfile.js";
import { refusingMistakes } from "../../../../lib/clusterfile/report.js";

// Other people's files, which are only parsed. The folder's index.tsv has a header, then for each file:
// its path, its origin, `ok` or `refuse:<why>`, the numbers of masters and workers, and the image.
const folder = process.env.SLIPWAY_SAMPLES;

const CODES = {
  "refuse:no Cluster document": "NO_CLUSTER",
  "refuse:needs a cloud provider": expect.stringMatching(/NEEDS_PROVIDER|NO_MASTER/),
  "refuse:needs the container provider": "NEEDS_PROVIDER",
  "refuse:no hosts": "NO_MASTER",
  "refuse:no image": "MISSING_FIELD",
  "refuse:placeholder addresses": "INVALID_ADDRESS",
};
const CLUSTER = `kind: Cluster
metadata: {name: c}
spec: {image: i, hosts: [{ips: [192.168.0.2], roles: [master]}, {ips: [192.168.0.3-192.168.0.7]}]}
---
`;

const samples = () =>
  readFileSync(join(folder, "index.tsv"), "utf8")
    .split("\n")
    .map((line) => line.split("\t"))
    .filter(([file]) => file.startsWith("clusterfiles/"))
    .map(([file, , verdict, ...expected]) => ({ file, verdict, expected, content: readFileSync(join(folder, file)) }));

describe.skipIf(!folder)("sample Clusterfiles", () => {
  test("each is read as its index says, and no message shows its password", () => {
    expect(samples().length).toBeGreaterThan(0);
    for (const { file, verdict, expected, content } of samples()) {
      const { spec, problems, warnings } = refusingMistakes(parseClusterfile(file, content));
      for (const [, password] of content.toString().matchAll(/passw(?:or)?d: *["']?([\w-]{6,})/gi)) {
        expect.soft(JSON.stringify([problems, warnings]), file).not.toContain(password);
      }
      const count = (isMaster) =>
        String(spec?.hosts.filter(({ roles }) => roles.includes("master") === isMaster).length);
      if (verdict === "ok") {
        expect.soft([problems, count(true), count(false), spec?.image], file).toEqual([[], ...expected.slice(0, 3)]);
      } else {
        expect
          .soft(
            problems.map(({ code }) => code),
            file,
          )
          .toContainEqual(CODES[verdict] ?? expect.any(String));
      }
    }
  });

  test("a fragment is read once a Cluster stands before it, unless it needs compiled code or has lost its indentation", () => {
    for (const { file, content } of samples().filter(({ verdict }) => CODES[verdict] === "NO_CLUSTER")) {
      const { spec, problems, warnings } = refusingMistakes(parseClusterfile(file, Buffer.from(CLUSTER + content)));
      if (/\.so\b|^type:/m.test(content.toString())) {
        expect.soft(problems, file).not.toEqual([]);
        continue;
      }
      const parts = [spec.hooks, spec.configs, spec.hostSettings, spec.kubeadmDocuments, warnings];
      expect.soft(problems, file).toEqual([]);
      expect.soft(parts.flatMap(Object.keys), file).not.toEqual([]);
    }
  });
});

test("what sealer adds to a file that it saves gives no warning, unless it contradicts the file", () => {
  const saved = (port) => `kind: Cluster
metadata: {name: c}
spec:
  image: i
  env: [LocalRegistryURL=sea.hub:5000, RegistryDomain=sea.hub, RegistryPort=${port}]
  hosts: [{ips: [192.0.2.1], roles: [master]}]
---
kind: InitConfiguration
localAPIEndpoint: {}
`;
  const real = folder
    ? ["from-file", "from-flags"].map((name) => readFileSync(join(folder, `sealer-saved/${name}.yaml`)))
    : [];
  for (const content of [Buffer.from(saved(5000)), ...real])
    expect(parseClusterfile("f", content).warnings).toEqual([]);
  expect(parseClusterfile("f", Buffer.from(saved(6000))).warnings).toMatchObject([{ code: "NO_EFFECT", line: 5 }]);
});
