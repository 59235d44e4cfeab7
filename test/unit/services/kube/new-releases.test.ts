import { spawnSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { chooseVersions } from "../../../../deploy/base-image/versions.js";
import { commandCodec } from "../../../../lib/contracts/codecs.js";
import { renderCode, scriptSource } from "../../../../lib/hosts/render-script.js";
import { packagePath } from "../../../../lib/package-path.js";
import { removedKubeletFlags, updateKubeletFlags } from "../../../../services/kube/kubeadm/kubelet-flags.js";
import { runKubeadm } from "../../../../services/kube/kubeadm/node-scripts.js";
import { renderInitConfig, renderJoinConfig } from "../../../../services/kube/kubeadm/render-kubeadm-config.js";
import { upgradeKubelet } from "../../../../services/kube/kubeadm/upgrade.js";
import { temporaryFolder } from "../../../service/cli/slipway-process.js";
import { writeFiles } from "../../../support/write-files.js";
import { recipeOf, VERSION } from "../orchestrator/recipe/stand-in-image.js";

const NODE = { name: "m1", address: "192.0.2.1", criSocket: "unix:///run/containerd/containerd.sock" };
const KEEPS_CGROUP_V1 = { kind: "KubeletConfiguration", failCgroupV1: false };
const registering = (nodeRegistration: object) =>
  ["InitConfiguration", "JoinConfiguration"].map((kind) => ({ kind, nodeRegistration }));

/** With the kubeadm.yml that `image create` writes. */
function recipeFor(version: string, ...documents: object[]) {
  const { etcd, coredns } = chooseVersions(version);
  const marks = { KUBERNETES_VERSION: `v${version}`, ETCD_TAG: etcd, COREDNS_TAG: coredns };
  const template = readFileSync(packagePath("deploy/base-image/rootfs/etc/kubeadm.yml"), "utf8");
  const files = { "etc/kubeadm.yml": template.replace(/@(\w+)@/g, (_, name) => marks[name]) };
  return recipeOf({ documents, files, labels: { [VERSION]: `v${version}` } });
}

test("kubeadm 1.37 gets v1beta4 alone, the image's tags, and no flag that its kubelet refuses", async () => {
  const kubeletExtraArgs = { containerd: "/run/c.sock", "housekeeping-interval": "20s" };
  const recipe = await recipeFor("1.37.3", KEEPS_CGROUP_V1, ...registering({ kubeletExtraArgs }));
  await expect(renderInitConfig(recipe, NODE, "token")).toMatchFileSnapshot("golden/init-1.37.yaml");
  await expect(renderJoinConfig(recipe, NODE, "token", true)).toMatchFileSnapshot("golden/join-1.37.yaml");
});

test.each([
  ["1.35.0", [KEEPS_CGROUP_V1], "SystemVerification", "CreateJob,SystemVerification"],
  ["1.35.0", [], "", "CreateJob"],
  ["1.34.3", [KEEPS_CGROUP_V1], "", "CreateJob"],
  ["1.35.0", [KEEPS_CGROUP_V1, ...registering({ ignorePreflightErrors: ["all"] })], "", "all"],
])(
  "kubeadm %s with %j ignores %j at init and join, and %j in an upgrade",
  async (version, documents, atStart, later) => {
    const ignored: string[] = [];
    const step = {
      recipe: await recipeFor(version, ...documents),
      command: commandCodec.create({}),
      host: { address: NODE.address, roles: ["node"] },
      read: async () => "",
      change: async ({ text }) => {
        const assignments = text.match(/^(waivers|arguments)=.*/gm) ?? [];
        ignored.push(/--ignore-preflight-errors=([\w,]+)/.exec(assignments.join())?.[1] ?? "");
      },
    };
    for (const verb of ["init", "join"]) await runKubeadm(step, { verb, asMaster: verb === "init", files: {} });
    await upgradeKubelet(step);
    expect(ignored.slice(0, 3)).toEqual([atStart, atStart, later]);
  },
);

test.each([
  [36, "--containerd=/s --containerd-namespace k8s.io --storage_driver_db=x --housekeeping-interval=9s"],
  [37, "--housekeeping-interval=9s"],
])("an upgrade to 1.%i leaves the kubelet %s", (minor, kept) => {
  const file = (flags: string) => `KUBELET_KUBEADM_ARGS="${flags}"\n`;
  const flags = "--containerd=/s --containerd-namespace k8s.io --storage_driver_db=x --housekeeping-interval=9s";
  expect(updateKubeletFlags(file(flags), minor, {}, {})).toBe(file(kept));
});

test.each([
  [37, 'KUBELET_EXTRA_ARGS="--v=2 --containerd=/s"', /default\/kubelet gives the kubelet --containerd,/],
  [37, "KUBELET_EXTRA_ARGS=--boot_id_file /x", /--boot-id-file,/],
  [37, '# KUBELET_EXTRA_ARGS=--containerd=/s\nKUBELET_EXTRA_ARGS="--container-runtime-endpoint=x"', /^$/],
  [36, "KUBELET_EXTRA_ARGS=--containerd=/s", /^$/],
  [22, "KUBELET_EXTRA_ARGS=--containerd=/s", /^$/],
])("before an upgrade to 1.%i, the owner's %j is checked", (minor, line, complaint) => {
  const root = writeFiles(temporaryFolder(), { "etc/default/kubelet": `${line}\n` });
  const code = scriptSource("services/kube/scripts/kubelet-settings.sh").replaceAll(" /etc/", ` ${join(root, "etc")}/`);
  const input = renderCode(`${code}check_owners_kubelet_flags`, { removed_flags: removedKubeletFlags(minor) });
  const { status, stderr } = spawnSync("bash", { input, encoding: "utf8" });
  expect([status, stderr]).toEqual([complaint.test("") ? 0 : 1, expect.stringMatching(complaint)]);
});
