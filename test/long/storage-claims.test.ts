import { expect, test } from "vitest";
import { connectByKubeconfig } from "../../services/kube/access/kubernetes-api.js";
import { findVolumes } from "../../services/kube/storage/local-volumes.js";
import { useApiWithZones } from "../support/nebula/api-with-zones.js";
import { BareStoraged } from "../support/nebula/bare-storaged.js";
import { localVolume } from "../support/nebula/lab-storaged.js";
import { range, SET, statefulSet } from "../support/nebula/storaged.js";
import { describeInLab } from "../support/real-lab.js";
import { pod } from "../support/workloads.js";

const claimsOf = (templates, ordinals) =>
  templates.flatMap((name) => ordinals.map((ordinal) => `${name}-${SET}-${ordinal}`));

// The API server is real. metad and the controllers are stand-ins.
describeInLab("storaged's claims and volumes", () => {
  const { api, storagedOf } = useApiWithZones();

  test("every claim is marked and kept, unmarked when it is used again, and deleted only after its pod", async () => {
    const templates = ["data", "log", "data-1", "coredump"];
    const edit = ({ spec }) =>
      (spec.volumeClaimTemplates = templates.map((name) => ({ ...spec.volumeClaimTemplates[0], metadata: { name } })));
    const storaged = await storagedOf(5, { edit });
    const claimsWith = (kept, spent) =>
      Object.fromEntries([
        ...claimsOf(templates, kept).map((name) => [name, false]),
        ...claimsOf(templates, spent).map((name) => [name, true]),
      ]);
    await storaged.scale(3);
    expect(await storaged.claims()).toEqual(claimsWith(range(0, 3), [3, 4]));
    const path = `${storaged.core("persistentvolumeclaims")}/data-${SET}-3`;
    await api.call("PATCH", path, {
      metadata: { annotations: { "nebula-graph.io/pvc-defer-deleting": "2026-01-01T00:00:00Z" } },
    });
    await storaged.scale(4);
    expect([await storaged.claims(), (await storaged.get(path)).metadata.annotations]).toEqual([
      claimsWith(range(0, 4), [4]),
      undefined,
    ]);

    storaged.fates = { 3: "lingering" };
    expect(await storaged.fails(1, 3, "--delete-claims", "--deadline", "storage-shrink=2s")).toMatchObject({
      code: "STORAGE_PODS_REMAIN",
    });
    expect((await storaged.get(path)).metadata.deletionTimestamp).toBeUndefined();
    storaged.fates = {};
    await api.call("PATCH", path, { metadata: { finalizers: ["example.com/hold"] } });
    expect(await storaged.fails(1, 3, "--delete-claims", "--deadline", "storage-claims=3s")).toMatchObject({
      code: "CLAIMS_REMAIN",
      message: expect.stringContaining(`data-${SET}-3`),
    });
    expect(await storaged.refuses(3, 4)).toMatchObject({ code: "CLAIM_TERMINATING" });
    await api.call("PATCH", path, { metadata: { finalizers: [] } });
    await storaged.scale(3, "--delete-claims");
    expect(await storaged.claims()).toEqual(claimsWith(range(0, 3), []));
  });

  test("a StatefulSet that deletes claims by itself needs --delete-claims", async () => {
    const storaged = await storagedOf(4, {
      edit: ({ spec }) => (spec.persistentVolumeClaimRetentionPolicy = { whenScaled: "Delete" }),
    });
    expect(await storaged.refuses(3, 3)).toMatchObject({ code: "CLAIMS_WOULD_GO" });
  });

  test("a host's data is what pods write to its folders, and claims that reach no other node", async () => {
    const { namespace, core } = new BareStoraged(api);
    const set = statefulSet(namespace, 9, { volumeMounts: [] });
    await api.call("POST", "/api/v1/namespaces", { metadata: { name: namespace } });
    await api.call("POST", `/apis/apps/v1/namespaces/${namespace}/statefulsets`, {
      ...set,
      spec: { ...set.spec, volumeClaimTemplates: [] },
    });
    const folder = (name, path, mount = {}, metadata = {}) => {
      const made = pod(
        name,
        { nodeName: "node-c", volumes: [{ name: "v", ...(path ? { hostPath: { path } } : { emptyDir: {} }) }] },
        metadata,
      );
      made.spec.containers[0].volumeMounts = [{ name: "v", mountPath: "/v", ...mount }];
      return api.call("POST", core("pods"), made);
    };
    const ownedBy = (kind) => ({ ownerReferences: [{ apiVersion: "v1", kind, name: "owner", uid: "1" }] });
    const claim = async (name, node, metadata = {}) => {
      const volume = await api.call("POST", "/api/v1/persistentvolumes", localVolume(name, node, { namespace, name }));
      const spec = {
        volumeName: name,
        accessModes: volume.spec.accessModes,
        resources: { requests: volume.spec.capacity },
      };
      await api.call("POST", core("persistentvolumeclaims"), { metadata: { name, ...metadata }, spec });
    };
    await Promise.all([
      folder("search", "/usr/share/search/data"),
      folder("logs", "/var/log/pods"),
      folder("modules", "/usr/lib/modules"),
      folder("reader", "/srv", { readOnly: true }),
      folder("scratch", ""),
      folder("agent", "/srv", {}, ownedBy("DaemonSet")),
      claim("unused", "node-c"),
      claim("elsewhere", "node-b"),
      claim("ephemeral", "node-c", ownedBy("Pod")),
      folder(`${SET}-7`, "/usr/lib/nebula"),
      folder(`${SET}-8`, ""),
    ]);
    const found = await findVolumes(await connectByKubeconfig(api.kubeconfig), ["node-c"]);
    expect(found.map(({ description }) => description).filter((each) => each.includes(namespace))).toEqual([
      `the volume unused (claim ${namespace}/unused)`,
      `the folder /usr/lib/nebula (pod ${namespace}/${SET}-7)`,
      `the folder v (pod ${namespace}/${SET}-8)`,
      `the folder /usr/share/search/data (pod ${namespace}/search)`,
    ]);
  });
});
