import fc from "fast-check";
import { expect, test } from "vitest";
import { at, masters, workers } from "./model-cluster.js";
import { draftPlan } from "./pinned-plans.js";
import { changesOf, installed, scaleDown, stepsOf, verdictOf } from "./reading-plans.js";

const urlsOf = (numbers: number[]) => numbers.map((number) => `https://${at(number)}:2379`).join();

interface Inheritance {
  /** By each master's number, the masters whose etcd its API server uses. */
  members: Record<number, number[]>;
  settings?: object;
  server?: object;
  hasSealerClusterfile?: boolean;
  refusesSsh?: number;
  down?: number;
}

/** Plans for a cluster of these masters and the worker 9, as another installer left it. */
function planFor(
  { members, settings, server, hasSealerClusterfile, refusesSsh, down }: Inheritance,
  listed,
  more = {},
) {
  const model = installed([...masters(...Object.keys(members).map(Number)), ...workers(9)]);
  if (refusesSsh) model.machine(at(refusesSsh)).refuses = true;
  if (down) model.machine(at(down)).down = true;
  const task = model.task(listed, { allowRemoval: true, ...more });
  const observed = model.observe(task);
  const apiServers = Object.entries(members).map(([number, used]) => ({
    ...{ node: `h${number}`, etcdServers: urlsOf(used), etcdServersOverrides: "", advertiseAddress: at(number) },
    ...server,
  }));
  const clusterConfiguration = JSON.stringify({ ...JSON.parse(observed.live.clusterConfiguration), ...settings });
  Object.assign(observed.live, { apiServers, clusterConfiguration, hasSealerClusterfile });
  return draftPlan(task, observed).plan;
}

const OWN = { 1: [1], 2: [2], 3: [3] };

test("whichever members the API servers use, none that stays names a master when that leaves etcd", () => {
  const used = fc.subarray([1, 2, 3, 4], { minLength: 1 });
  const leaving = fc.subarray([1, 2, 3, 4], { minLength: 1, maxLength: 3 });
  const property = fc.property(fc.record({ 1: used, 2: used, 3: used, 4: used }), leaving, (members, gone) => {
    const staying = [1, 2, 3, 4].filter((number) => !gone.includes(number));
    const steps = stepsOf(planFor({ members }, [...masters(...staying), ...workers(9)]));
    expect(steps).toContain(`leave-etcd ${gone.join(" ")}`);
    const earlier = steps.slice(0, steps.indexOf(`leave-etcd ${gone.join(" ")}`) + 1);
    const expected = staying.filter((number) => members[number].some((member) => member !== number));
    expect(earlier.filter((step) => step.startsWith("unpin-"))).toEqual(expected.map((n) => `unpin-api-server ${n}`));
  });
  fc.assert(property, { seed: 1, numRuns: 60 });
});

test("etcd-servers leaves the settings before a master joins, and no API server restarts for that", () => {
  const settings = { apiServer: { extraArgs: { "etcd-servers": urlsOf([1, 2]) } } };
  const steps = stepsOf(planFor({ members: { 1: [1, 2], 2: [1, 2] }, settings }, [...masters(1, 2, 3), ...workers(9)]));
  expect(steps.filter((step) => /^(unpin|join)/.test(step))).toEqual(["unpin-settings", "join-master 3"]);
});

test("apply repairs an API server without its own member and removes sealer's ConfigMap; removing a worker does neither", () => {
  const inheritance = { members: { ...OWN, 3: [1] }, hasSealerClusterfile: true };
  expect(changesOf(planFor(inheritance, [...masters(1, 2, 3), ...workers(9)]))).toEqual([
    "unpin-api-server 3",
    "remove-configmap",
  ]);
  expect(changesOf(planFor(inheritance, [], scaleDown(9, false)))).toEqual(["remove-worker 9"]);
});

test("API servers that advertise the first master's address are corrected before it leaves", () => {
  const plan = planFor({ members: OWN, server: { advertiseAddress: at(1) } }, [], scaleDown(1, true));
  expect(changesOf(plan).slice(0, 3)).toEqual(["unpin-api-server 2", "unpin-api-server 3", "remove-master 1"]);
});

test.each([
  ["is the endpoint", { settings: { controlPlaneEndpoint: `${at(1)}:6443` } }],
  ["is the endpoint by its name", { settings: { controlPlaneEndpoint: "h1" } }],
  ["keeps the events", { server: { etcdServersOverrides: `/events#https://${at(1)}:2389` } }],
  ["has the only member of an API server that SSH does not reach", { members: { ...OWN, 3: [1] }, refusesSsh: 3 }],
])("a master that %s is not removed, though another is", (_, inheritance) => {
  const removal = (number: number) => () => planFor({ members: OWN, ...inheritance }, [], scaleDown(number, true));
  expect(verdictOf(removal(1))).toEqual(["REFUSED", "MASTER_PINNED"]);
  expect(verdictOf(removal(2))).toBeUndefined();
});

test("a dead master that is the endpoint can be removed, with a warning", () => {
  const plan = planFor({ members: OWN, settings: { controlPlaneEndpoint: at(1) }, down: 1 }, [], scaleDown(1, true));
  expect(plan.warnings.map(({ code }) => code)).toContain("MASTER_PINNED");
});
