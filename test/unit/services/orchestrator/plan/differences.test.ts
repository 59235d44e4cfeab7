import { applyPatch } from "diff";
import fc from "fast-check";
import { expect, test } from "vitest";
import { contracts } from "../../../../../lib/contracts/codec.js";
import { clusterSpecCodec } from "../../../../../lib/contracts/codecs.js";
import { draftToShow } from "../../../../../services/orchestrator/engine/make-plan.js";
import { compareSpecs } from "../../../../../services/orchestrator/planning/compare-specs.js";
import { showDifferences } from "../../../../../services/orchestrator/planning/differences.js";
import { impactOf } from "../../../../../services/orchestrator/planning/impact.js";
import { at, host, ModelCluster, masters, workers } from "./model-cluster.js";

const SEEDED = { seed: 22, numRuns: 100 };
const NO_SECRETS = { declared: [], inferred: [] };

const draftOf = (model, hosts, more) => {
  const task = model.task(hosts, more);
  return draftToShow(task, model.observe(task));
};

function installed(hosts) {
  const model = new ModelCluster();
  model.run(draftOf(model, hosts));
  return model;
}

/** These fields find the cluster, or only say how a file arrived at the values of other fields. */
const NOT_SETTINGS = /^\.(name|secrets|sshAsWritten)\b|^\.hosts\.(address|roles|hostname)$|^\.groupConfigs\.addresses$/;

/** Every way from ClusterSpec to a value, as clusterfile.proto has them today. */
function pathsIn(type, path = []) {
  return type.fieldsArray.flatMap((field) => {
    const longer = [...path, field];
    if (NOT_SETTINGS.test(nameOf(longer)) || path.includes(field)) return [];
    return field.resolvedType?.fieldsArray ? pathsIn(field.resolvedType, longer) : [longer];
  });
}
const nameOf = (path) => path.map(({ name }) => `.${name}`).join("");
const PATHS = pathsIn(contracts().lookupType("slipway.v1.ClusterSpec"));

const HOLDS_JSON = /\.(kubeadmDocuments|kubelet|AppEntry\.values)$/;

/** Gives the value at a path one of its variants, each of which has its number in it. */
function setAt(message, [field, ...rest], variant) {
  const valueFrom = (present) => {
    if (rest.length > 0) return setAt(present ?? {}, rest, variant);
    if (field.type === "bool") return variant % 2 === 1;
    if (HOLDS_JSON.test(field.fullName)) return JSON.stringify({ a: { b: variant } });
    return field.type === "string" ? `value${variant}` : variant;
  };
  const present = message[field.name];
  if (field.map) return { ...message, [field.name]: { entry: valueFrom(present?.entry) } };
  return { ...message, [field.name]: field.repeated ? [valueFrom(present?.[0])] : valueFrom(present) };
}

const specWith = (settings) =>
  clusterSpecCodec.create(
    settings.reduce((spec, [path, variant]) => setAt(spec, path, variant), {
      name: "c",
      hosts: masters(1),
      groupConfigs: [{ addresses: [at(1)] }],
    }),
  );

function differencesBetween(before, after) {
  const model = installed(before.hosts);
  const task = model.task(after.hosts);
  task.terms.spec = after;
  const recorded = { spec: before, recipe: model.recipe };
  return draftToShow(task, model.observe(task), { appliedFiles: [], recorded }).differences;
}

const anySettings = fc.array(fc.tuple(fc.constantFrom(...PATHS), fc.integer({ min: 7000, max: 7099 })), {
  maxLength: 12,
});
const MAY_BE_HIDDEN = /^(\.hosts)?\.ssh\.|password|content|[aA]ccessKey|sessionToken/;

test("whatever differs between two Clusterfiles is in the plan, with its effect", () => {
  const isShown = (path, others) => {
    const [before, after] = [8001, 8002].map((variant) => specWith([...others, [path, variant]]));
    const differences = differencesBetween(before, after);
    const isBoolean = path.at(-1).type === "bool";
    const shows = (text) => JSON.stringify(differences).includes(text);
    const isTold = isBoolean ? differences.length > 0 : shows("8001") && shows("8002");
    const isHidden = MAY_BE_HIDDEN.test(nameOf(path)) && differences.some(({ omission }) => omission);
    expect(isTold || isHidden, `${nameOf(path)} gives ${JSON.stringify(differences)}`).toBe(true);
    expect(differences.filter(({ effect }) => !effect)).toEqual([]);
  };
  expect(PATHS.length).toBeGreaterThan(100);
  for (const path of PATHS) isShown(path, []);
  // The value of a taint that is removed means nothing.
  const isFree = (path, others) =>
    !(path.at(-1).parent.name === "Taint" && others.some(([each]) => each.at(-1).name === "remove"));
  fc.assert(
    fc.property(fc.constantFrom(...PATHS), anySettings, (path, others) => {
      fc.pre(isFree(path, others));
      isShown(path, others);
    }),
    SEEDED,
  );
});

test("the same Clusterfile has no difference", () => {
  fc.assert(
    fc.property(anySettings, (settings) => {
      expect(differencesBetween(specWith(settings), specWith(settings))).toEqual([]);
    }),
    { ...SEEDED, numRuns: 50 },
  );
});

test.each([
  ["an empty env entry", {}, { env: { A: "" } }, "spec.env.A"],
  [
    "a budget's timeout of 0",
    {},
    { policy: { drain: { budgetTimeoutSeconds: 0 } } },
    "spec.drain.budgetTimeoutSeconds",
  ],
  ["launching no app", {}, { application: { launch: { names: [] } } }, "Application.launch"],
  ["a setting that is off", {}, { kubeadmDocuments: { Kind: '{"a":false}' } }, "Kind.a"],
  ["a number in quotes", ...['{"a":1}', '{"a":"1"}'].map((Kind) => ({ kubeadmDocuments: { Kind } })), "Kind.a"],
  ["a comma in an item", { waivedChecks: ["a", "b"] }, { waivedChecks: ["a, b"] }, "spec.preflight.waive"],
  ["an empty Config", {}, { configs: [{ path: "a" }] }, "Config[a]"],
  [
    "another order",
    ...["ab", "ba"].map((paths) => ({ configs: [...paths].map((path) => ({ path })) })),
    "Config (order)",
  ],
])("%s is a difference", (_title, before, after, subject) => {
  const edits = compareSpecs(clusterSpecCodec.create(before), clusterSpecCodec.create(after));
  expect(edits.map((edit) => edit.subject)).toEqual([subject]);
});

test("a file's diff turns its old text into the new one", () => {
  const anyText = fc
    .tuple(
      fc.array(fc.constantFrom("a", "b", "", "-c", "+d"), { minLength: 2, maxLength: 20 }),
      fc.constantFrom("", "\n"),
    )
    .map(([lines, end]) => lines.join("\n") + end);
  fc.assert(
    fc.property(anyText, anyText, (before, after) => {
      fc.pre(before !== after);
      const [{ diff }] = showDifferences([{ subject: "a", before, after, isFile: true, effect: "" }], NO_SECRETS);
      expect(applyPatch(before, diff)).toBe(after);
    }),
    SEEDED,
  );
});

test("hosts that differ only in a secret are grouped, and no hunk shows a part of a key", () => {
  const fileWith = (line, secret) =>
    `-----BEGIN PRIVATE KEY-----\n${"CANARY\n".repeat(9)}-----END PRIVATE KEY-----\n${line}\npassword: ${secret}\n`;
  const drafts = [1, 2].map((number) => ({
    ...{ subject: "/a", host: at(number), isFile: true, effect: "" },
    ...{ before: fileWith("old", `CANARY${number}`), after: fileWith("new", `CANARY${number}`) },
  }));
  const shown = showDifferences(drafts, NO_SECRETS);
  expect(shown).toMatchObject([{ hosts: [at(1), at(2)], diff: expect.stringContaining("-old\n+new") }]);
  expect(JSON.stringify(shown)).not.toContain("CANARY");
});

test.each([
  ["a secret file", { isSecret: true, after: "CANARY too" }],
  ["a file that Slipway did not write", { hidesBefore: true, after: "new" }],
])("the old content of %s is not shown", (_title, more) => {
  const shown = showDifferences([{ subject: "/a", before: "CANARY", isFile: true, effect: "", ...more }], NO_SECRETS);
  expect(shown).toMatchObject([{ kind: "changed", omission: expect.stringMatching(/./) }]);
  expect(JSON.stringify(shown)).not.toContain("CANARY");
});

test("a template's diff is the same for hosts that differ only in their address", () => {
  const model = new ModelCluster();
  const templates = [{ path: "etc/a.tmpl", mode: 0, source: "{{ .HostIP }}\n{{ .Zone }}\n", env: {}, changes: [] }];
  model.recipe = { ...model.recipe, templates, env: { Zone: "east" } };
  const hosts = [...masters(1), ...workers(4, 5)];
  model.run(draftOf(model, hosts));
  const recorded = { spec: model.task(hosts).terms.spec, recipe: model.recipe };
  model.recipe = { ...model.recipe, env: { Zone: "west" } };
  // Slipway does not know what this host was given.
  model.nodes.get(at(5)).record.files = "other";
  const task = model.task(hosts);
  expect(draftToShow(task, model.observe(task), { appliedFiles: [], recorded }).differences).toMatchObject([
    { subject: "/r/etc/a", hosts: [at(1), at(4)], diff: "@@ -1,2 +1,2 @@\n <the host's address>\n-east\n+west" },
  ]);
});

const UPGRADE = { imageDigest: "sha256:2", kubernetesVersion: "v1.35.0" };

test.each([
  [[1], "while the only master restarts"],
  [[1, 2], "while either master restarts, since etcd needs both"],
  [[1, 2, 3], ""],
])("an upgrade of the masters %j says who is disturbed, and when the API is away", (numbers, apiOutage) => {
  const hosts = [...masters(...numbers), ...workers(4)];
  const model = installed(hosts);
  Object.assign(model.recipe, UPGRADE);
  const all = hosts.map(({ address }) => address);
  expect(impactOf(draftOf(model, hosts).plan, model.recipe)).toEqual({
    apiOutage,
    disturbances: [
      { what: "drained", hosts: all },
      { what: "control plane restarted", hosts: numbers.map(at) },
      { what: "kubelet restarted", hosts: all },
    ],
  });
});

test("hosts that join disturb nobody", () => {
  const model = installed(masters(1));
  const { plan } = draftOf(model, [...masters(1, 2, 3), ...workers(4)]);
  expect(impactOf(plan, model.recipe)).toEqual({ apiOutage: "", disturbances: [] });
});

test("an apply that adds a host also repairs the other members of a small cluster", () => {
  const model = installed([...masters(1), ...workers(4, 5)]);
  model.machine(at(4)).facts = { brokenParts: ["api-proxy"] };
  const { changes, warnings } = draftOf(model, [...masters(1), ...workers(4, 5, 6)]).plan;
  expect(changes).toContainEqual({ action: "repair", host: at(4), detail: "api-proxy" });
  expect(warnings).toEqual([]);
});

test("in a large cluster, such an apply says how many members it did not check", () => {
  const hosts = [...masters(1), ...Array.from({ length: 60 }, (_, index) => host(10 + index, "node"))];
  const { warnings } = draftOf(installed(hosts), [...hosts, ...workers(4)]).plan;
  expect(warnings).toMatchObject([{ code: "HOSTS_NOT_CHECKED", message: expect.stringMatching(/^60 of the 61 /) }]);
});
