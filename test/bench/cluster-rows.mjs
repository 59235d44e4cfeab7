import { strict as assert } from "node:assert";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { Readable } from "node:stream";
import { waitFor } from "../../dist/lib/waiting.js";
import { onFreshHosts } from "./bench-lab.mjs";
import { beside, run, SLIPWAY } from "./processes.mjs";

const [OLDEST, OLDER, NEWER] = ["1.22.4", "1.33.4", "1.34.3"];
const [MASTERS, WORKERS] = [
  [1, 2, 3],
  [4, 5, 6],
];
const BOOK = ["bash", beside("by-the-book.sh")];

const imageOf = async (lab, version) =>
  (await lab.lab("image", "--kubernetes", version, ...(version === OLDEST ? ["--docker"] : []))).image;
const slipway = (lab, ...args) => lab.seconds(...BOOK, "then_await_cluster", ...SLIPWAY, ...args, "--yes");
const expectMembers = (lab, masters, workers) =>
  Object.assign(lab.env, {
    MASTERS: lab.addresses(...masters).join(" "),
    WORKERS: lab.addresses(...workers).join(" "),
  });

async function installBySlipway(lab, version, masters = MASTERS, workers = WORKERS) {
  const groups = Object.entries({ master: masters, node: workers }).filter(([, numbers]) => numbers.length > 0);
  const hosts = groups.map(([role, numbers]) => ({ ips: lab.addresses(...numbers), roles: [role] }));
  const spec = { image: await imageOf(lab, version), ssh: { pk: lab.ssh.pk }, hosts };
  lab.file = join(lab.home, "Clusterfile");
  writeFileSync(
    lab.file,
    JSON.stringify({ apiVersion: "sealer.io/v2", kind: "Cluster", metadata: { name: "bench" }, spec }),
  );
  expectMembers(lab, masters, workers);
  await run(["sync"]);
  return slipway(lab, "apply", "-f", lab.file);
}

async function handToScript(lab, version) {
  const [plain, registry] = [[], []];
  for (const layer of await lab.layersOf(await imageOf(lab, version)))
    (/^(\.\/)?registry\//.test(await run(["tar", "tf", layer])) ? registry : plain).push(layer);
  Object.assign(lab.env, { LAYERS: plain.join(" "), REGISTRY_LAYERS: registry.join(" ") });
  expectMembers(lab, MASTERS, WORKERS);
  await run(["sync"]);
}

/** An install ends while pods still start and its files are still being written. That is no part of the next row. */
async function settle(lab) {
  await lab.inside(...BOOK, "kubectl_until_done", "wait pods --all --all-namespaces --for=condition=Ready");
  await run(["sync"]);
}

export async function installAndGrow({ wanted, timelines }) {
  const rows = { install: {}, "add-worker": {} };
  await onFreshHosts(7, async (lab) => {
    rows.install.ours = await installBySlipway(lab, NEWER);
    rows.install.oursCpu = lab.cpuSeconds;
    await lab.saveTimeline(timelines, "install");
    if (wanted.has("no-op")) {
      await settle(lab);
      const baseline = await lab.seconds(...BOOK, "list_and_log_in", ...SLIPWAY, "op", "list");
      rows["no-op"] = { ours: await lab.seconds(...SLIPWAY, "apply", "-f", lab.file, "--yes"), baseline };
    }
    if (!wanted.has("add-worker")) return;
    await lab.serve();
    await settle(lab);
    expectMembers(lab, MASTERS, [...WORKERS, 7]);
    rows["add-worker"].ours = await slipway(lab, "scale-up", "--nodes", ...lab.addresses(7));
    await lab.saveTimeline(timelines, "add-worker");
  });
  if (!wanted.has("install") && !wanted.has("add-worker")) return rows;
  await onFreshHosts(7, async (lab) => {
    await handToScript(lab, NEWER);
    rows.install.baseline = await lab.seconds(...BOOK, "install");
    rows.install.baselineCpu = lab.cpuSeconds;
    if (!wanted.has("add-worker")) return;
    await settle(lab);
    rows["add-worker"].baseline = await lab.seconds(...BOOK, "add_worker", ...lab.addresses(7));
  });
  return rows;
}

async function compareInstalls(row, { version, kind, prepare }, timelines) {
  const sample = {};
  const bySlipway = async (lab) => {
    await prepare?.(lab);
    Object.assign(sample, { ours: await installBySlipway(lab, version), oursCpu: lab.cpuSeconds });
    await lab.saveTimeline(timelines, row);
  };
  const byScript = async (lab) => {
    await prepare?.(lab);
    await handToScript(lab, version);
    Object.assign(sample, { baseline: await lab.seconds(...BOOK, "install"), baselineCpu: lab.cpuSeconds });
  };
  for (const side of [bySlipway, byScript]) await onFreshHosts(6, side, kind);
  return { [row]: sample };
}

export const installOld = ({ timelines }) =>
  compareInstalls("install-old", { version: OLDEST, kind: "debian12" }, timelines);

export const installFar = ({ timelines }) =>
  compareInstalls("install-far", { version: NEWER, prepare: (lab) => lab.moveOperatorAway() }, timelines);

export async function upgrade({ timelines }) {
  const ours = await onFreshHosts(6, async (lab) => {
    await installBySlipway(lab, OLDER);
    const seconds = await slipway(lab, "upgrade", await imageOf(lab, NEWER));
    await lab.saveTimeline(timelines, "upgrade");
    return seconds;
  });
  const baseline = await onFreshHosts(6, async (lab) => {
    await handToScript(lab, OLDER);
    await lab.inside(...BOOK, "install");
    await handToScript(lab, NEWER);
    return lab.seconds(...BOOK, "upgrade", `v${NEWER}`);
  });
  return { upgrade: { ours, baseline } };
}

/** It looks like a worker that Slipway joined. Its pod range is one that the lab's pod network passes over. */
const absentNode = (number, record) => ({
  apiVersion: "v1",
  kind: "Node",
  metadata: {
    name: `absent${number}`,
    annotations: { "slipway.io/host": JSON.stringify({ ...record, roles: ["node"] }) },
  },
  spec: { podCIDR: `fd00:${number}::/64`, taints: [{ key: "node.kubernetes.io/unreachable", effect: "NoSchedule" }] },
  status: {
    conditions: ["Ready", "MemoryPressure", "DiskPressure", "PIDPressure"].map((type) => ({ type, status: "Unknown" })),
    addresses: [{ type: "InternalIP", address: `198.19.${number >> 7}.${(number % 128) + 1}` }],
  },
});

function addWorkerAmong(nodes, timelines) {
  return onFreshHosts(2, async (lab) => {
    await installBySlipway(lab, NEWER, [1], []);
    const kubectl = (line, input) => lab.onHost(1, `kubectl --kubeconfig /etc/kubernetes/admin.conf ${line}`, input);
    const { annotations } = JSON.parse(await kubectl("get node host1 -o json")).metadata;
    const onRealNodes = { spec: { template: { spec: { nodeSelector: { "kubernetes.io/os": "linux" } } } } };
    await kubectl(`-n kube-system patch daemonset pod-network -p '${JSON.stringify(onRealNodes)}'`);
    const items = Array.from({ length: nodes - 1 }, (_, index) =>
      absentNode(index, JSON.parse(annotations["slipway.io/host"])),
    );
    await kubectl("create -f -", Readable.from([JSON.stringify({ apiVersion: "v1", kind: "List", items })]));
    // Until then, the controllers and the pod network are busy with the new objects.
    const isSettled = async () => !(await kubectl("get nodes -o jsonpath={..taints}")).includes("not-ready");
    assert(await waitFor(isSettled, { timeoutMs: 600_000 }), "the absent Nodes have kept their first taint");
    await kubectl("-n kube-system rollout restart daemonset pod-network");
    await kubectl("-n kube-system rollout status daemonset pod-network");
    await lab.inside("ip", "route", "add", "198.19.0.0/16", "dev", "switch");
    await lab.serve();
    await run(["sync"]);
    expectMembers(lab, [1], [2]);
    const seconds = await slipway(lab, "scale-up", "--nodes", ...lab.addresses(2));
    assert.equal(await lab.inside("ip", "neighbour", "show", "198.19.0.0/16"), "", "other workers were contacted");
    await lab.saveTimeline(timelines, `add-worker-at-${nodes}`);
    return seconds;
  });
}

export async function addWorkerAtThousand({ timelines }) {
  return {
    "add-worker-at-1000": {
      ours: await addWorkerAmong(1_000, timelines),
      baseline: await addWorkerAmong(5, timelines),
    },
  };
}
