import fc from "fast-check";
import { expect, test } from "vitest";
import { stringify } from "yaml";
import { parseClusterfile } from "../../../../lib/clusterfile/parse-clusterfile.js";
import { desiredState } from "../../../../services/orchestrator/cluster/export/desired-state.js";
import { renderClusterfile } from "../../../../services/orchestrator/cluster/export/render-clusterfile.js";
import { savedClusterfileOf } from "../../../../services/orchestrator/cluster/export/saved-clusterfile.js";

function parse(text, variables) {
  const local = { env: (name) => variables[name], file() {}, sshConfig() {} };
  const { spec, problems } = parseClusterfile("Clusterfile", Buffer.from(text), local);
  expect(problems, text).toEqual([]);
  return spec;
}

function fileOf(variables, spec, ...documents) {
  const hosts = [{ ips: ["192.0.2.1"], roles: ["master"] }];
  const all = { image: "i", hosts, secrets: Object.keys(variables), ...spec };
  const cluster = { kind: "Cluster", metadata: { name: "c" }, spec: all };
  return [cluster, ...documents].map((each) => JSON.stringify(each)).join("\n---\n");
}

const hook = (data) => ({
  kind: "Plugin",
  metadata: { name: "h" },
  spec: { type: "SHELL", action: "post-install", data },
});
const config = (data, more = {}) => ({ kind: "Config", spec: { path: "etc/a.yaml", data, ...more } });

/** As `slipway clusterfile` does it. With `clusterfile`, that is the cluster's copy, and is newer than the spec. */
function exported(spec, clusterfile) {
  const hosts = new Map(spec.hosts.map((host) => [host.address, { ...host, spec: host, node: { record: host } }]));
  const state = desiredState(spec, { hosts, live: { clusterfile } }, false);
  return { text: renderClusterfile(state.spec, state.secrets), names: state.secrets };
}

function meaningOf({ secrets, kubeadmDocuments, ssh, sshAsWritten, hosts, ...rest }) {
  const documents = Object.values(kubeadmDocuments).map((json) => JSON.parse(json));
  return { ...rest, documents, hosts: hosts.map((host) => ({ ...host, ssh: host.ssh.user })) };
}

/** Gives the export, after checking that the user's variables, and `invented`, make the same cluster of it. */
function roundTrip(variables, spec, documents = [], invented = {}) {
  const original = parse(fileOf(variables, spec, ...documents), variables);
  const { text, names } = exported(original);
  const all = { ...variables, ...invented };
  expect(Object.keys(all), text).toEqual(expect.arrayContaining(names));
  expect(meaningOf(parse(text, all)), text).toEqual(meaningOf(original));
  expect(text + JSON.stringify(savedClusterfileOf(original))).not.toContain("CANARY");
  return text;
}

test("a placeholder in flow YAML keeps its name, and the brackets after it", () => {
  const data = "providers: [{aescbc: {keys: [{name: one, secret: ((KEY))}]}}]\n";
  expect(roundTrip({ KEY: "CANARYc2VjcmV0=" }, {}, [config(data)])).toContain(data);
});

test("a guessed secret does not swallow the brackets after it", () => {
  const text = roundTrip({}, {}, [config("keys: [{secret: CANARY=}]\n")], { CONFIG_A_YAML: "CANARY=" });
  expect(text).toContain("keys: [{secret: ((CONFIG_A_YAML))}]");
});

test("a short value is replaced where it was declared, and two names of one value stay apart", () => {
  const env = ["Layout=((A))", "Other=us", "First=((B))", "Second=((C))"];
  const text = roundTrip({ A: "us", B: "CANARY", C: "CANARY" }, { env }, [hook("status --for=((A)) us")]);
  for (const written of [...env, "status --for=((A)) us"]) expect(text).toContain(written);
});

test("declared values are replaced in every field, also in those that come from Nodes and logins", () => {
  const variables = { USER: "CANARY-user", RACK: "CANARY-rack", DIR: "CANARY-dir", PW: "CANARY-pw", LOGIN: "CANARY-9" };
  const text = roundTrip(variables, {
    ssh: { user: "((USER))", passwd: "((LOGIN))" },
    hosts: [{ ips: ["192.0.2.1"], roles: ["master"], labels: { rack: "((RACK))" }, env: ["address=((RACK))"] }],
    dataRoot: "/srv/((DIR))",
    registry: { localRegistry: { username: "((USER))", password: "((PW))" } },
  });
  expect(text).toContain("password: ((PW))");
  expect(text).not.toContain("LOGIN");
});

test("a Secret keeps the user's names, and its other values get names of their own", () => {
  const data = "kind: Secret\nstringData:\n  a: ((A))\n  b: CANARY-2\n";
  const text = roundTrip({ A: "CANARY-1" }, {}, [config(data)], { CONFIG_A_YAML: "CANARY-2" });
  expect(text).toMatch(/a: \(\(A\)\)\n +b: \(\(CONFIG_A_YAML\)\)/);
});

test("an invented name is never one that the file has", () => {
  const spec = { env: ["PASS=CANARY-1", "Other=((ENV_PASS_2))"] };
  const text = roundTrip({ ENV_PASS_2: "CANARY-2" }, spec, [hook("echo $((ENV_PASS))")], { ENV_PASS_3: "CANARY-1" });
  expect(text).toContain("PASS=((ENV_PASS_3))");
});

test("declared values leave the copy that an earlier release kept in the cluster", () => {
  const variables = { A: "CANARY-1" };
  const spec = parse(fileOf(variables, { env: ["Licence=((A))"] }), variables);
  const { text, names } = exported(spec, savedClusterfileOf({ ...spec, secrets: [] }));
  expect([names, text]).toEqual([["A"], expect.stringContaining("Licence=((A))")]);
});

test("filters put a value inside double quotes or an indented block", () => {
  const variables = { A: 'a"\nb' };
  const spec = parse(fileOf(variables, {}, config('q: "((A | json))"\nr: |\n  ((A | indent 2))\n')), variables);
  expect(spec.configs[0].data).toBe('q: "a\\"\\nb"\nr: |\n  a"\n  b\n');
});

test("any file with any declared values exports without them, and means the same with the user's own names", () => {
  const joined = (pieces, maxLength) => fc.array(fc.constantFrom(...pieces), { maxLength }).map((all) => all.join(""));
  const odd = [" ", "\n", "'", '"', "\\", ": ", "#", "}]}", ",", "é", "((B))", "$&", "\t", "=", "password=x"];
  const long = fc.tuple(joined(odd, 3), joined(odd, 2)).map(([middle, end]) => `CANARY${middle}CANARY${end}`);
  const value = fc.oneof({ arbitrary: long, weight: 3 }, fc.constantFrom("us", "1", "a", "yes", "}"));
  const uses = ["((A))", "((B))", "secret: ((A))}]}", "--token ((B)) ", "u://n:((A))@h ", "x((B))y", '"((A))"'];
  const text = joined([...uses, " ", "\n", "status", "us", "1", "'", "((C))", "# "], 5).map((each) => `.${each} ((A))`);
  const property = fc.property(value, value, text, fc.boolean(), (A, B, written, endsLine) => {
    const scalar = endsLine ? `${written}\n` : written;
    const documents = [
      hook(scalar),
      config(scalar),
      config({ nested: { list: [scalar] }, password: "((B))" }, { path: "etc/b.yaml" }),
      { kind: "ClusterConfiguration", apiServer: { extraArgs: { note: scalar } } },
      { kind: "Application", spec: { cmds: [scalar] } },
    ];
    const env = [`Licence=${scalar}`, "DB_PASSWORD=((B))"];
    const result = roundTrip({ A, B }, { env }, documents);
    expect(result, stringify({ A, B })).toContain("DB_PASSWORD=((B))");
  });
  fc.assert(property, { seed: 1, numRuns: 150 });
});
