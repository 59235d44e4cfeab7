import { cpSync, createReadStream, readFileSync } from "node:fs";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import { expect, test } from "vitest";
import { readDeployment } from "../../../cli/credentials/authority.js";
import { readBackup } from "../../../lib/backup/backup-file.js";
import { packagePath } from "../../../lib/package-path.js";
import { observeHostOverSsh } from "../../../services/host-agent/observe/observe-host.js";
import { readInstalledApps } from "../../../services/kube/apps/records.js";
import { readClusterState, readSavedClusterfile } from "../../../services/kube/cluster/cluster-state.js";
import { describeNode } from "../../../services/kube/cluster/nodes.js";
import { SLIPWAY, startProcess, temporaryFolder } from "../cli/slipway-process.js";

// What a real install of one lab host stored. Its keys and passwords open nothing that exists.
const stored = (name) => packagePath(`test/fixtures/formats/v1/${name}`);
const MASTER = "198.18.0.11";

function slipwayIn(home) {
  return async (...args) => {
    const env = { SLIPWAY_STATE_PASSPHRASE: "format version one" };
    const { code, stdout, stderr } = await startProcess(home, [...SLIPWAY, ...args], env).ended;
    expect(code, stderr).toBe(0);
    return stdout;
  };
}

test("version 1 of the state file opens, with its records, journal, audit events, sealed plan and callers", async () => {
  const home = temporaryFolder();
  const slipway = slipwayIn(home);
  await slipway("state", "restore", "--from", stored("slipway.state"));
  const [{ id }] = JSON.parse(await slipway("op", "list", "--json"));
  expect(JSON.parse(await slipway("op", "show", id, "--json"))).toMatchObject({
    cluster: "lab",
    workflow: "apply",
    state: "succeeded",
    hosts: [{ address: MASTER, state: "succeeded" }],
    plan: { changes: expect.arrayContaining([expect.objectContaining({ host: MASTER })]) },
  });
  expect(await slipway("op", "logs", id)).toContain("Your Kubernetes control-plane has initialized");
  expect(await slipway("audit", "--operation", id)).toContain("io.slipway.step-succeeded");
  expect(await slipway("access", "list")).toMatch(/^ci +operate +\* +default/m);
  await slipway("op", "timeline", id, "--to", join(home, "timeline.html"));
  expect(readFileSync(join(home, "timeline.html"), "utf8")).toContain("container-runtime");
  await slipway("forget", "--cluster", "lab", "--yes");
});

test("version 1 of the image store opens", async () => {
  const home = temporaryFolder();
  const slipway = slipwayIn(home);
  cpSync(stored("images"), join(home, "images"), { recursive: true });
  await slipway("state", "restore", "--from", stored("slipway.state"));
  expect(await slipway("image", "inspect", "greeting:v1")).toContain("greet");
  await slipway("image", "save", "greeting:v1", "--to", join(home, "greeting.tar"));
  expect(await slipwayIn(temporaryFolder())("image", "load", join(home, "greeting.tar"))).toContain("greeting:v1");
});

test("version 1 of a backup opens", async () => {
  let snapshot = Buffer.of();
  const { manifest, snapshotBytes } = await readBackup(createReadStream(stored("backup.tar.gz")), async (data) => {
    snapshot = await buffer(data);
  });
  expect(manifest).toMatchObject({ masters: [MASTER], state: { cluster: "lab" } });
  expect(manifest.controlPlane.files["/etc/kubernetes/pki/ca.crt"]).toBeTruthy();
  expect([snapshot.length, snapshot.includes("/registry/minions/host1")]).toEqual([snapshotBytes, true]);
});

test("version 1 of what a cluster holds opens", async () => {
  const { secrets, annotations } = JSON.parse(readFileSync(stored("in-cluster.json"), "utf8"));
  const registry = "local: { localregistry: { registryconfig: { domain: sea.hub, port: 5000 }, insecure: false } }";
  const core = {
    readNamespacedSecret: async ({ name }) => ({ data: secrets[name] }),
    readNamespacedConfigMap: async () => ({ data: { registry } }),
  };
  const api = { core };
  expect(await readClusterState(api)).toMatchObject({
    cluster: "lab",
    registryHosts: [MASTER],
    settings: { registryEndpoint: expect.stringMatching(/^[0-9a-f]{64}$/) },
  });
  expect(await readInstalledApps(api)).toMatchObject([{ key: expect.stringContaining("pod-network") }]);
  expect((await readSavedClusterfile(api)).spec).toMatchObject({ env: { Rack: "4" }, hooks: [{ name: "note" }] });
  expect(describeNode({ metadata: { annotations } }).record).toMatchObject({ roles: ["master"] });
});

test("version 1 of a host's owner file opens", async () => {
  const stdout = readFileSync(stored("owner"), "utf8").replace(/^(?=.)/gm, "owner-");
  const { facts } = await observeHostOverSsh(async () => ({ exitCode: 0, stdout }), "default", { address: MASTER });
  expect(facts.owner).toMatchObject({ cluster: "lab", rootfs: "/var/lib/sealer/data/lab/rootfs" });
});

test("version 1 of a deployment's names opens", () => {
  const names = { control: ["slipway.example.com"], nats: ["192.0.2.1"] };
  expect(readDeployment(stored("."))).toMatchObject({ ...names, lifetimeSeconds: 2 * 365 * 86_400 });
});
