import { expect, test } from "vitest";
import { findVolumes } from "../../../../services/kube/storage/local-volumes.js";

const writesTo = (path, readOnly = false) => ({
  volumes: [{ name: "data", hostPath: { path } }],
  containers: [{ volumeMounts: [{ name: "data", readOnly }] }],
});
const named = (name) => ({ name, namespace: "default" });
const workload = (name, replicas, spec) => ({ metadata: named(name), spec: { replicas, template: { spec } } });
const podOnHost = (name, phase, spec) => ({
  metadata: named(name),
  spec: { ...spec, nodeName: "a" },
  status: { phase },
});
const volume = (name, phase, path, more = {}) => ({
  metadata: { name },
  spec: { hostPath: { path }, claimRef: named(name), ...more },
  status: { phase },
});
const onlyOn = (name) => ({
  nodeAffinity: {
    required: { nodeSelectorTerms: [{ matchExpressions: [{ key: "name", operator: "In", values: [name] }] }] },
  },
});

test("folders that no running pod accounts for are to be looked for on the host", async () => {
  const listing =
    (...items) =>
    async () => ({ items });
  const api = {
    core: {
      listNode: listing(...["a", "b"].map((name) => ({ metadata: { name, labels: { name } } }))),
      listPersistentVolume: listing(
        volume("idle", "Bound", "/srv/idle"),
        volume("unclaimed", "Available", "/srv/unclaimed"),
        volume("logs", "Bound", "/var/log"),
        volume("elsewhere", "Bound", "/srv/elsewhere", onlyOn("b")),
      ),
      listPodForAllNamespaces: listing(
        podOnHost("done", "Succeeded", writesTo("/srv/done")),
        podOnHost("running", "Running", writesTo("/srv/shared")),
      ),
    },
    apps: {
      listStatefulSetForAllNamespaces: listing(workload("paused", 0, writesTo("/srv/paused"))),
      listDeploymentForAllNamespaces: listing(
        workload("reader", 0, writesTo("/srv/read", true)),
        workload("twin", 0, writesTo("/srv/shared")),
      ),
    },
    batch: {
      listCronJobForAllNamespaces: listing({
        metadata: named("nightly"),
        spec: { jobTemplate: workload("", 1, writesTo("/srv/nightly")) },
      }),
    },
  };
  expect((await findVolumes(api, ["a"])).map(({ description, pathToCheck }) => [description, pathToCheck])).toEqual([
    ["the folder /srv/shared (pod default/running)", ""],
    ["the volume idle (claim default/idle, folder /srv/idle)", "/srv/idle"],
    ["the folder /srv/paused (StatefulSet default/paused)", "/srv/paused"],
    ["the folder /srv/nightly (CronJob default/nightly)", "/srv/nightly"],
    ["the folder /srv/done (pod default/done)", "/srv/done"],
  ]);
});
