import { expect, test } from "vitest";
import { selectsNode } from "../../../../services/kube/cluster/selectors.js";

const inZone = (zone) => ({ matchExpressions: [{ key: "zone", operator: "In", values: [zone] }] });
const named = (name) => ({ matchFields: [{ key: "metadata.name", operator: "In", values: [name] }] });

test.each([
  ["one of its terms fits", [inZone("b"), named("host1")], true],
  ["only a part of a term fits", [{ ...inZone("a"), ...named("host2") }], false],
  ["its only term is empty", [{}], false],
  ["it has an empty term beside one for another Node", [{ matchExpressions: [] }, named("host2")], false],
  ["it has an empty term beside one that fits", [{}, inZone("a")], true],
])("whether a node selector selects a Node if %s", (_case, nodeSelectorTerms, selects) => {
  expect(selectsNode({ nodeSelectorTerms }, { metadata: { name: "host1", labels: { zone: "a" } } })).toBe(selects);
});
