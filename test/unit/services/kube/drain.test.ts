import { expect, test } from "vitest";
import { policyOf } from "../../../../lib/cluster/rollout-policy.js";
import { selects } from "../../../../services/kube/drain/node-drain.js";
import { dueStrategies, isOverdue } from "../../../../services/kube/drain/strategies.js";
import { parseQuantity, podsWithoutRoom } from "../../../../services/kube/surge/capacity.js";

const ALL = ["delete-pods", "remove-finalizers", "stuck-terminating"];
const resident = (metadata = {}, budgets = []) => ({ pod: { metadata: { namespace: "shop", ...metadata } }, budgets });
const [plain, guarded] = [resident(), resident({}, [{}])];
const settings = (more) =>
  policyOf({ drain: { timeoutSeconds: 45 * 60, force: ALL, budgetTimeoutSeconds: 60 * 60, ...more } }).drain;
const firstMinute = (holds) =>
  Array.from({ length: 200 }, (_, minute) => minute).find((minute) => holds(minute * 60 + 1));

test.each([
  ["an ordinary pod", [plain], {}, 53],
  ["a pod under a budget", [plain, guarded], {}, 76],
  ["a budget that is not respected at all", [guarded], { budgetTimeoutSeconds: 0 }, 53],
  ["a budget that is always respected", [guarded], { budgetTimeoutSeconds: undefined }, 53],
  ["no strategies", [plain, guarded], { force: [] }, 45],
  ["nothing left", [], {}, undefined],
])("with %s, a drain fails after the same minute, and stays failed", (_, residents, more, minute) => {
  const hasFailed = (seconds) => isOverdue(residents, settings(more), seconds);
  expect(firstMinute(hasFailed)).toBe(minute);
  expect(firstMinute((seconds) => seconds > (minute ?? 999) * 60 && !hasFailed(seconds))).toBeUndefined();
});

const terminating = { deletionTimestamp: new Date(0) };
test.each([
  [plain, {}, 45, ["delete-pods"]],
  [resident({ finalizers: ["a"] }), {}, 45, ["delete-pods", "remove-finalizers"]],
  [resident({ ...terminating, finalizers: ["a"] }), {}, 45, ["remove-finalizers"]],
  [resident(terminating), {}, 45, ["stuck-terminating"]],
  [guarded, {}, 68, ["delete-pods"]],
  [resident(terminating, [{}]), {}, 68, ["stuck-terminating"]],
  [guarded, { budgetTimeoutSeconds: undefined }, undefined, []],
  [plain, { force: ["remove-finalizers"] }, undefined, []],
  [plain, { ignoredNamespaces: ["ho"] }, undefined, []],
])("strategies fall due in their time (%#)", (each, more, minute, strategies) => {
  const due = (seconds) => dueStrategies(each, settings(more), seconds);
  expect([firstMinute((seconds) => due(seconds).length > 0), due(1e6)]).toEqual([minute, strategies]);
});

const expression = (key, operator, ...values) => ({ matchExpressions: [{ key, operator, values }] });
test.each([
  ["shop", { matchLabels: { app: "web" } }, true],
  ["other", { matchLabels: { app: "web" } }, false],
  ["shop", { matchLabels: { app: "web", tier: "back" } }, false],
  ["shop", {}, true],
  ["shop", null, false],
  ["shop", expression("app", "In", "db", "web"), true],
  ["shop", expression("app", "NotIn", "web"), false],
  ["shop", expression("zone", "NotIn", "a"), true],
  ["shop", expression("constructor", "Exists"), false],
  ["shop", { matchLabels: { app: "web" }, ...expression("tier", "DoesNotExist") }, false],
])("a budget in %s with the selector %j selects the pod: %s", (namespace, selector, expected) => {
  const { pod } = resident({ labels: { app: "web", tier: "front" } });
  expect(selects({ metadata: { namespace }, spec: { selector } }, pod)).toBe(expected);
});

test("quantities are read in every unit", () => {
  expect(["250m", "2", "1.5Gi", "1G", "1e3", "3k", "4Ki"].map(parseQuantity)).toEqual([
    0.25,
    2,
    1.5 * 2 ** 30,
    1e9,
    1e3,
    3e3,
    4096,
  ]);
});

test.each([
  ["there is room", {}, {}, 0],
  ["it is too large", { containers: [{ resources: { requests: { cpu: "1100m" } } }] }, {}, 1],
  ["it needs what the node lacks", { containers: [{ resources: { requests: { "example.com/gpu": "1" } } }] }, {}, 1],
  ["the node is tainted", {}, { taints: [{ key: "a", effect: "NoSchedule" }] }, 1],
  [
    "it tolerates the taint",
    { tolerations: [{ key: "a", operator: "Exists" }] },
    { taints: [{ key: "a", effect: "NoSchedule" }] },
    0,
  ],
  ["it selects other nodes", { nodeSelector: { zone: "b" } }, {}, 1],
])("when %s, so many pods have nowhere to run", (_, wishes, spec, count) => {
  const oneCpu = { spec: { containers: [{ resources: { requests: { cpu: "1" } } }] } };
  const node = { metadata: { labels: { zone: "a" } }, spec, status: { allocatable: { cpu: "2", pods: "9" } } };
  expect(podsWithoutRoom([{ spec: { ...oneCpu.spec, ...wishes } }], [{ node, pods: [oneCpu] }])).toHaveLength(count);
});
