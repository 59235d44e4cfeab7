import { readFileSync } from "node:fs";
import { Ajv } from "ajv";
import { expect, test } from "vitest";
import { parseAllDocuments } from "yaml";
import { parseClusterfile } from "../../../../lib/clusterfile/parse-clusterfile.js";
import { waivableNames } from "../../../../lib/hosts/preflight.js";
import { packagePath } from "../../../../lib/package-path.js";

const read = (path) => readFileSync(packagePath(path), "utf8");
const schema = JSON.parse(read("schema/clusterfile.schema.json"));
const validate = new Ajv({ allowUnionTypes: true, strictTypes: false }).compile(schema);

/** Each map of the schema, with a function that puts a value in its place. */
function mapsOf(node, place) {
  if (node.$ref) return mapsOf(schema.definitions[node.$ref.split("/").at(-1)], place);
  return [
    ...(node.anyOf ?? []).flatMap((each) => mapsOf(each, place)),
    ...(node.items ? mapsOf(node.items, (value) => place([value])) : []),
    ...(node.properties ? [[Object.keys(node.properties), place]] : []),
    ...Object.entries(node.properties ?? {}).flatMap(([name, each]) =>
      mapsOf(each, (value) => place({ [name]: value })),
    ),
  ];
}

test.each(["Cluster", "Application", "Config", "Plugin"])(
  "the schema has just the fields that a %s is read by",
  (kind) => {
    for (const [fields, place] of mapsOf(schema.definitions[kind], (spec) => ({ kind, spec }))) {
      const text = JSON.stringify(place({ "no-such-field-at-all": 1 }));
      const { warnings, problems } = parseClusterfile("f", Buffer.from(text));
      const { next } = [...warnings, ...problems].find(({ code }) => code === "UNKNOWN_FIELD");
      expect(fields.toSorted(), text).toEqual(next.replace("use one of: ", "").split(", ").sort());
    }
  },
);

test("the schema takes a full file, and refuses a mistyped field", () => {
  const documents = (text) => parseAllDocuments(text).map((document) => document.toJS());
  const full = read("test/fixtures/clusterfiles/full.yaml");
  for (const document of documents(full)) expect(validate(document), JSON.stringify(validate.errors)).toBe(true);
  expect(validate(documents(full.replace("taints:", "taint:"))[0])).toBe(false);
  expect(schema.definitions.Cluster.properties.preflight.properties.waive.items.enum).toEqual(waivableNames);
});
