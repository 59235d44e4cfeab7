// The golden files are code that runs as root, so review their diff as such. `npx vitest run FILE -u` renews them.
import { expect, test } from "vitest";
import { snapshotTimerDigest } from "../../../lib/backup/master-files.js";
import {
  clusterNetworkCodec,
  commandCodec,
  lockRequestCodec,
  probeRequestCodec,
  recipeCodec,
} from "../../../lib/contracts/codecs.js";
import { sha256 } from "../../../lib/digest.js";
import { hostNetworkVersion } from "../../../lib/hosts/host-network.js";
import { renderProbeVirtualIp } from "../../../lib/hosts/virtual-ip.js";
import { handOverVirtualIp } from "../../../lib/steps/hand-over-virtual-ip.js";
import { INPUT } from "../../../lib/steps/inputs.js";
import { Step } from "../../../lib/steps/step.js";
import { readScriptInputs } from "../../../scripts/host-script-inputs.mjs";
import { makeSelinuxPermissive, openFirewalls, restoreDefences } from "../../../services/host-agent/firewall/steps.js";
import { lockMasterOverSsh } from "../../../services/host-agent/observe/cluster-lock.js";
import { readFacts } from "../../../services/host-agent/observe/observe-host.js";
import { probeHostOverSsh } from "../../../services/host-agent/observe/probe-host.js";
import { ensureApiProxy, removeApiProxy } from "../../../services/host-agent/steps/api-proxy.js";
import {
  ensureContainerRuntime,
  removeContainerRuntime,
} from "../../../services/host-agent/steps/container-runtime.js";
import { runHooks } from "../../../services/host-agent/steps/hooks.js";
import { ensureHostAliases, ensureHostname, removeHostAliases } from "../../../services/host-agent/steps/host-names.js";
import { markHost, releaseHost } from "../../../services/host-agent/steps/ownership.js";
import { noteConfigs, removeRootfs, writeRootfsFiles } from "../../../services/host-agent/steps/rootfs.js";
import { ensureSnapshotTimer } from "../../../services/host-agent/steps/snapshot-timer.js";
import { ensureVirtualIp } from "../../../services/host-agent/steps/virtual-ip.js";
import { unpackLayer } from "../../../services/host-agent/transfer/layers.js";
import { stopMaster } from "../../../services/kube/backup/restore.js";
import { inspectNode } from "../../../services/kube/cluster/inspect-node.js";
import { k0s } from "../../../services/kube/k0s/k0s.js";
import { removeAdoptedKeys } from "../../../services/kube/kubeadm/adopt.js";
import { kubeadm, promoteMaster } from "../../../services/kube/kubeadm/kubeadm.js";
import { pullImages } from "../../../services/kube/kubeadm/upgrade.js";
import { SettingsChange } from "../../../services/kube/settings/change-settings.js";
import { awaitPulls, ensureClient } from "../../../services/registry/replicas/client.js";
import { ensureReplica, removeReplica } from "../../../services/registry/replicas/replica.js";
import { abridge, HOST_SCRIPTS } from "./golden-script.js";

const [MASTER, OTHER_MASTER, WORKER] = ["192.0.2.1", "192.0.2.2", "192.0.2.3"];
const VIRTUAL_IP = "192.0.2.100";
// A shell would act on this text if it were ever rendered without quotes.
const AWKWARD = `it's "4" $(id) \`id\``;

const RECIPE = {
  cluster: "shop",
  kubernetesVersion: "v1.34.3",
  containerRuntime: "containerd",
  hasOptionalScripts: true,
  rootfs: "/srv/my data/shop/rootfs",
  certificateLifetimeSeconds: 3600,
  env: { Rack: AWKWARD },
  registry: { domain: "hub.example", port: 5000, username: "puller", password: AWKWARD },
  hostAliases: [{ address: "192.0.2.200", names: ["nfs.example"] }],
  snapshots: { everySeconds: 3600, keep: 3, folder: "/srv/etcd's" },
  files: [{ path: "etc/site.conf", mode: 0o640, content: Buffer.from("rack=4\n") }],
  hooks: [{ name: "enrol", phase: "pre-init-host", script: `echo "$Rack"`, roles: ["master"] }],
};
const NETWORK = clusterNetworkCodec.create({
  members: [MASTER, OTHER_MASTER, WORKER],
  masters: [MASTER, OTHER_MASTER],
  secondAddresses: { [MASTER]: "2001:db8::1", [WORKER]: "2001:db8::3" },
  podRanges: ["100.64.0.0/10", "fd00:100:64::/48"],
  serviceRanges: ["10.96.0.0/22", "fd00:10:96::/112"],
  nodePorts: "30000-32767",
});
const LAYER = { digest: "sha256:abc", gzip: true, deletedPaths: ["etc/old"], emptiedPaths: [] };
const API = {
  server: "https://apiserver.cluster.local:7443",
  caData: "Y2E=",
  core: {
    createNamespacedSecret: async () => ({}),
    readNamespacedSecret: async () => ({ data: { state: btoa('{"version": 1}') } }),
    readNamespacedConfigMap: async () => ({}),
    deleteNamespacedSecret: async () => ({}),
  },
};
const nodeOf = ({ host }) => ({ name: "node-a", address: host.address, criSocket: "unix:///run/cri.sock" });

/** Runs real step handlers, and returns the scripts that they send to a host which prints nothing. */
async function scriptsOf(act, { address = MASTER, recipe = {} } = {}) {
  const scripts = [];
  const run = async (_pool, { script }) => {
    scripts.push(script);
    return { exitCode: 0, stdout: "", log: "" };
  };
  const command = commandCodec.create({
    ...{ cluster: "shop", clusterId: "cluster-1", installation: "home-1", operation: "operation-1", epoch: 7 },
    phase: "pre-init-host",
    host: { address, hostname: "node-a", nodeName: "node-a", roles: [address === WORKER ? "node" : "master"] },
    masters: [MASTER, OTHER_MASTER],
    registryHosts: [{ address: OTHER_MASTER }, { address: MASTER }].slice(0, address === WORKER ? 2 : 1),
    inputs: { network: JSON.stringify(NETWORK), "registry-authority": "reference" },
  });
  const stored = { env: {}, certificate: "the CA's certificate\n", key: "the CA's key\n" };
  const context = { vault: { get: async () => stored }, keyring: { sign: () => "0123456789abcdef".repeat(4) } };
  const permit = { signal: new AbortController().signal, confirm: async () => undefined };
  await act(new Step(context, command, recipeCodec.create({ ...RECIPE, ...recipe }), run, permit), run);
  return scripts.map(abridge);
}

const inTurn =
  (...handlers) =>
  async (step, run) => {
    for (const handler of handlers) await handler(step, run);
  };

const CASES = {
  observe: [
    inTurn(
      ({ host }, run) => readFacts(run, "", host),
      ({ host }, run) =>
        probeHostOverSsh(run, "", probeRequestCodec.create({ host, targets: [{ address: WORKER, port: 22 }] })),
      ({ host }, run) => lockMasterOverSsh(run, "", lockRequestCodec.create({ host, lock: { holder: "home-1" } })),
      inspectNode,
    ),
  ],
  ownership: [inTurn(markHost, (step) => step.stopScripts(), releaseHost)],
  "host-network": [inTurn(ensureHostname, ensureHostAliases, removeHostAliases)],
  "firewall-master": [inTurn(openFirewalls, makeSelinuxPermissive, restoreDefences)],
  "firewall-worker": [openFirewalls, { address: WORKER }],
  rootfs: [
    inTurn(
      (step) =>
        unpackLayer(step, LAYER, { part: "whole", position: 0, note: "0.whole.unpacked", rootfs: RECIPE.rootfs }),
      (step) => writeRootfsFiles(step),
      removeRootfs,
    ),
  ],
  hooks: [runHooks],
  "host-settings": [
    async (step) => {
      const change = new SettingsChange(step);
      await noteConfigs(step);
      await change.installConfigs({
        configs: ["etc/kubelet.service"],
        scripts: ["init-kube.sh"],
        restarts: ["kubelet"],
      });
      await change.apply("all");
      await change.confirm();
    },
    {
      recipe: {
        hostConfig: {
          containerd: { mirrors: { "docker.io": { urls: ["https://mirror.example"] } } },
          proxy: { http: "http://proxy.example:3128" },
          sysctls: { values: { "kernel.core_pattern": AWKWARD } },
          kernelModules: ["dummy"],
          files: [{ path: "/etc/site's.conf", content: AWKWARD, mode: "0640", owner: "nobody", restart: ["site"] }],
        },
      },
    },
  ],
  "container-runtime": [inTurn(ensureContainerRuntime, removeContainerRuntime)],
  "api-proxy-master": [inTurn(ensureApiProxy, removeApiProxy)],
  "api-proxy-worker": [ensureApiProxy, { address: WORKER }],
  "registry-containerd": [inTurn(ensureClient, ensureReplica, awaitPulls, removeReplica)],
  "registry-docker": [ensureClient, { recipe: { containerRuntime: "docker" } }],
  "snapshot-timer": [ensureSnapshotTimer],
  "virtual-ip": [
    async (step) => {
      await step.read({ text: renderProbeVirtualIp(VIRTUAL_IP, MASTER, true) });
      await handOverVirtualIp(step);
      for (const address of [VIRTUAL_IP, ""]) {
        step.command.inputs = INPUT.virtualIp.write({ address, masters: [MASTER, OTHER_MASTER] });
        await ensureVirtualIp(step);
      }
    },
    { recipe: { api: { virtualIp: VIRTUAL_IP } } },
  ],
  "kubeadm-init": [(step) => kubeadm.start(step, nodeOf(step))],
  "kubeadm-init-1.30": [(step) => kubeadm.start(step, nodeOf(step)), { recipe: { kubernetesVersion: "v1.30.3" } }],
  "kubeadm-join-worker": [(step) => kubeadm.join(step, API, nodeOf(step), false), { address: WORKER }],
  "kubeadm-promote-master": [(step) => promoteMaster(step, API, nodeOf(step))],
  "kubeadm-upgrade": [inTurn(pullImages, kubeadm.upgrade)],
  "kubeadm-leave": [inTurn(stopMaster, removeAdoptedKeys, (step) => step.change(kubeadm.reset(step)))],
  k0s: [
    inTurn(
      (step) => k0s.start(step, nodeOf(step)),
      k0s.upgrade,
      (step) => step.change(k0s.reset(step)),
    ),
  ],
};

const inputs = readScriptInputs();

/** Returns the variables that shellcheck is told a file gets, and that the rendered script does not assign. */
function missingVariables(script) {
  const files = [...script.matchAll(/^#include (\S+\.sh)$/gm)].map(([, name]) => name);
  const required = files.flatMap((name) => inputs.get(name)?.variables ?? []).filter((name) => !name.endsWith("?"));
  return required.filter((name) => !new RegExp(`^${name}=['(]`, "m").test(script));
}

test.each(Object.entries(CASES))(
  "the scripts for %s are as pinned, and get all their variables",
  async (name, [act, terms]) => {
    const scripts = await scriptsOf(act, terms);
    expect(scripts.flatMap(missingVariables)).toEqual([]);
    await expect(scripts.join("\n")).toMatchFileSnapshot(`golden/${name}.txt`);
  },
);

// Hosts store digests of these files' text. Any edit, even of a comment, shows as drift on every cluster until its next
// apply, and an edit of save-snapshot.sh also makes the hook of an ETCD plugin count as one that has not run.
test("the scripts whose digests hosts store are unchanged", async () => {
  const hashed = {
    [`host network ${hostNetworkVersion()}`]: ["http-proxy", "hosts-file", "kubelet", "refresh", "ensure"],
    [`snapshot timer ${snapshotTimerDigest(recipeCodec.create(RECIPE))}`]: [
      ...["pod-volumes", "shared-files", "master-files", "run-age", "save-snapshot", "take-snapshot"],
    ],
  };
  const lineOf = (name) => `  ${sha256(HOST_SCRIPTS.get(`${name}.sh`)).slice(0, 16)} ${name}.sh\n`;
  const text = Object.entries(hashed).map(([title, names]) => `${title}\n${names.map(lineOf).join("")}`);
  await expect(text.join("")).toMatchFileSnapshot("golden/stored-digests.txt");
});
