import fc from "fast-check";
import { expect, test } from "vitest";
import { parse } from "yaml";
import { Report } from "../../../../../lib/clusterfile/report.js";
import { readYaml } from "../../../../../lib/clusterfile/yaml/read-yaml.js";
import { renderJson, renderYaml } from "../../../../../lib/clusterfile/yaml/render.js";

const read = (text) => readYaml(text, new Report("")).documents[0];

test("scalars keep the meaning that Kubernetes gives them", () => {
  const node = read("[yes, 'yes', 0644, '0644', 1.30, 12:30, ~, '', -0x10, 1e3, !!str 5, 12345678901234567890]");
  const json = '[true,"yes",420,"0644",1.3,"12:30",null,"",-16,1000,"5",12345678901234567890]';
  expect([renderJson(node), renderJson(read(renderYaml(node)))]).toEqual([json, json]);
});

test("any document is written back with the same value", () => {
  const text = fc.string({ unit: fc.constantFrom(..."a1 \t\n\r:#-'\"\\|é", "yes", "---", "<<") });
  const { value } = fc.letrec((tie) => ({
    value: fc.oneof(
      { maxDepth: 3 },
      text,
      fc.integer(),
      fc.boolean(),
      fc.constant(null),
      fc.array(tie("value")),
      fc.dictionary(text, tie("value")),
    ),
  }));
  const check = (given) => {
    const json = JSON.stringify({ given });
    expect(parse(renderYaml(read(json)))).toEqual(JSON.parse(json));
  };
  fc.assert(fc.property(value, check), { seed: 1, numRuns: 300 });
});
