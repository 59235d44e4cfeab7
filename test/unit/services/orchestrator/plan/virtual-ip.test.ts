import { expect, test } from "vitest";
import { virtualIpDigest } from "../../../../../lib/hosts/virtual-ip.js";
import { virtualIpProblems } from "../../../../../services/orchestrator/cluster/virtual-ip.js";
import { seeded } from "../../../../support/seeded.js";
import { at, ModelCluster, masters, workers } from "./model-cluster.js";

const [FIRST, SECOND] = [at(100), at(101)];

/** Adds keepalived to the model, and throws where a step would make two masters take one address. */
class ModelWithKeepalived extends ModelCluster {
  groups = new Map();

  wanting(virtualIp) {
    this.recipe.api = virtualIp ? { virtualIp } : undefined;
    return this;
  }

  step(stage, planned, plan) {
    super.step(stage, planned, plan);
    const [{ phase, inputs }, own] = [stage, planned?.address];
    if (phase === "leave-etcd" && this.groups.has(own) && !this.machine(own).down)
      throw new Error(`${own} leaves etcd while it may hold the address`);
    if (phase !== "virtual-ip" && phase !== "remove-rootfs") return;
    const group = JSON.parse(inputs["virtual-ip"] ?? "{}");
    this.groups.delete(own);
    this.machine(own).facts = {};
    if (!group.address) return;
    if (!this.etcd.has(own)) throw new Error(`${own} is no master`);
    for (const [other, { address, masters: heard }] of this.groups) {
      if (
        address === group.address &&
        !this.machine(other).down &&
        !(heard.includes(own) && group.masters.includes(other))
      )
        throw new Error(`${own} and ${other} do not hear each other`);
    }
    this.groups.set(own, group);
    const settings = virtualIpDigest(this.recipe, group, own);
    this.machine(own).facts = { virtualIp: { address: group.address, ownAddress: own, settings, isHeld: false } };
  }

  expectGroup(address, ...numbers) {
    const group = { address, masters: numbers.map(at) };
    const running = [...this.groups].filter(([own]) => !this.machine(own).down);
    expect(Object.fromEntries(running)).toEqual(Object.fromEntries(group.masters.map((own) => [own, group])));
  }
}

function installed(listed) {
  const model = new ModelWithKeepalived().wanting(FIRST);
  model.apply(listed);
  return model;
}

const stepsOf = ({ stages }, pattern) =>
  stages.filter(({ phase }) => pattern.test(phase)).map(({ phase, hosts }) => [phase, ...hosts].join(" "));

test("an install gives the address to the masters alone, and ends by looking for its one holder", () => {
  const model = new ModelWithKeepalived().wanting(FIRST);
  const listed = [...masters(1, 2, 3), ...workers(4)];
  expect(model.apply(listed).stages.at(-1).phase).toBe("check-virtual-ip");
  model.expectGroup(FIRST, 1, 2, 3);
  expect(model.plan(listed).plan.stages).toEqual([]);
});

test("a new address is in every certificate before a master holds it, and its removal restarts no API server", () => {
  const model = installed(masters(1, 2));
  expect(stepsOf(model.wanting(SECOND).apply(masters(1, 2)), /^(renew-certificates|virtual-ip)$/)).toEqual([
    `renew-certificates ${at(1)}`,
    `renew-certificates ${at(2)}`,
    `virtual-ip ${at(1)} ${at(2)}`,
  ]);
  model.expectGroup(SECOND, 1, 2);
  expect(stepsOf(model.wanting("").apply(masters(1, 2)), /./)).toEqual([`virtual-ip ${at(1)} ${at(2)}`]);
  model.expectGroup("");
});

test("an only master's successor runs keepalived before that master gives the address up", () => {
  const model = installed([...masters(1), ...workers(5)]);
  expect(stepsOf(model.apply([...masters(2), ...workers(5)]), /^(join-master|virtual-ip|leave-etcd)$/)).toEqual(
    [
      ["join-master", 2],
      ["virtual-ip", 1],
      ["virtual-ip", 2],
      ["virtual-ip", 1],
      ["leave-etcd", 1],
      ["virtual-ip", 2],
    ].map(([phase, number]) => `${phase} ${at(number)}`),
  );
  model.expectGroup(FIRST, 2);
});

test("scaling keeps the list of masters right, with one of them dead, and never changes the address", () => {
  const model = installed(masters(1, 2, 3));
  model.apply(masters(4), { workflow: "scale-up", exact: false });
  model.expectGroup(FIRST, 1, 2, 3, 4);
  model.machine(at(1)).down = true;
  model.apply(masters(2, 3, 4), { allowRemoval: true });
  model.expectGroup(FIRST, 2, 3, 4);
  expect(stepsOf(model.apply(workers(5), { workflow: "scale-up", exact: false }), /virtual-ip/)).toEqual([]);
  const { plan } = model.wanting(SECOND).plan(masters(6), { workflow: "scale-up", exact: false });
  expect(stepsOf(plan, /virtual-ip/)).toEqual([]);
});

test("a master that is down misses a change of the address, which the plan says and the next apply makes up for", () => {
  const model = installed(masters(1, 2, 3));
  model.machine(at(3)).down = true;
  expect(model.wanting("").apply(masters(1, 2, 3)).warnings).toContainEqual(
    expect.objectContaining({ code: "VIRTUAL_IP_MISSED", host: at(3) }),
  );
  model.machine(at(3)).down = false;
  model.apply(masters(1, 2, 3));
  model.expectGroup("");
});

test("a restore onto new machines sets the address up there", () => {
  const model = installed(masters(1));
  const backup = model.backup();
  model.machine(at(1)).down = true;
  model.apply(masters(2, 3), backup);
  model.expectGroup(FIRST, 2, 3);
});

test("after any changes of masters, roles and address, each cut off at any step, one more apply makes all right", () => {
  const { below } = seeded("virtual IP");
  const model = installed([...masters(1), ...workers(5)]);
  for (let round = 0; round < 25; round++) {
    const roles = [1, 2, 3, 4].map(() => below(3));
    roles[below(4)] = 0;
    const [asMasters, asWorkers] = [0, 1].map((role) => [1, 2, 3, 4].filter((number) => roles[number - 1] === role));
    const listed = [...masters(...asMasters), ...workers(...asWorkers, 5)];
    const address = [FIRST, FIRST, SECOND, ""][below(4)];
    const draft = model.wanting(address).plan(listed, { allowRemoval: true });
    model.run(draft, below(draft.plan.stages.length * 2));
    model.apply(listed, { allowRemoval: true });
    model.expectGroup(address, ...(address ? asMasters : []));
    expect(stepsOf(model.plan(listed).plan, /virtual-ip/)).toEqual([]);
  }
});

test("status names an address with no holder or with two", () => {
  const model = installed(masters(1, 2, 3));
  const codesWithHolders = (...numbers) => {
    for (const number of [1, 2, 3]) model.machine(at(number)).facts.virtualIp.isHeld = numbers.includes(number);
    return virtualIpProblems("c", model.observe(model.task(masters(1, 2, 3))), FIRST).map(({ code }) => code);
  };
  expect([codesWithHolders(), codesWithHolders(2), codesWithHolders(1, 3)]).toEqual([
    ["VIRTUAL_IP_UNHELD"],
    [],
    ["VIRTUAL_IP_SHARED"],
  ]);
});
