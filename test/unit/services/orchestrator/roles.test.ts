import { expect, test } from "vitest";
import { takesKubeconfigsAway } from "../../../../lib/config/access-file.js";
import { serviceDefinition } from "../../../../lib/grpc/service-definition.js";
import { roleFor } from "../../../../services/orchestrator/api/access/roles.js";
import { workflowAskedBy, workflowNamed } from "../../../../services/orchestrator/workflows/index.js";

test("each call of the cluster service needs its documented role", () => {
  const callsNeeding = (role) =>
    Object.entries(serviceDefinition("ClusterService"))
      .flatMap(([name, { path }]) => (roleFor(path.slice(1)) === role ? name : []))
      .sort()
      .join(" ");
  expect(callsNeeding("view")).toBe(
    "checkCertificates checkSecurity checkSurge getCluster getClusterCheck listBackups listClusters",
  );
  expect(callsNeeding("backup")).toBe("sendBackup");
  expect(callsNeeding("plan")).toBe("plan");
  expect(callsNeeding("operate")).toBe(
    "adopt apply defragmentEtcd deleteCluster getKubeconfig launchApps removeApps renewCertificates rotateEncryptionKey scaleDown scaleStorage scaleUp surge upgrade upkeep",
  );
  expect(roleFor("slipway.v1.ClusterService/Unknown")).toBe("administer");
});

test.each([
  [{ upgrade: { rollback: false } }, "upgrade", "operate"],
  [{ upgrade: { rollback: true } }, "rollback", "operate"],
  [{ surge: { release: false } }, "surge-up", "operate"],
  [{ surge: { release: true } }, "surge-down", "operate"],
  [{ restore: {} }, "restore", "administer"],
  [{ maintain: {} }, "maintain", "administer"],
  [{ repair: {} }, "repair", "administer"],
  [{ defragmentEtcd: {} }, "etcd-defrag", "operate"],
  [{ rotateCa: {} }, "cert-rotate-ca", "administer"],
  [{ copy: {} }, "copy", "administer"],
])("the request %j starts the operation %s, which needs the role %s to resume", (request, name, role) => {
  expect(workflowAskedBy(request).name).toBe(name);
  expect(workflowNamed(name).role).toBe(role);
});

test.each([
  ["administer", { role: "operate" }, true],
  ["operate", { role: "plan" }, true],
  ["operate", { role: "operate", clusters: ["a"] }, true],
  ["operate", { role: "administer" }, false],
  ["plan", { role: "view" }, false],
])("whether a caller with the role %s loses its kubeconfigs by becoming %j is %s", (role, later, expected) => {
  expect(takesKubeconfigsAway({ name: "ann", role }, { name: "ann", ...later })).toBe(expected);
});
