import { expect, test, vi } from "vitest";
import { toFailure } from "../../../../lib/errors.js";
import { awaitNodeReady } from "../../../../services/kube/nodes/await-node-ready.js";

const ADDRESS = "192.0.2.1";
const POD_NETWORK = {
  metadata: { name: "pod-network", uid: "network" },
  spec: { template: { spec: { volumes: [{ name: "config", hostPath: { path: "/etc/cni/net.d" } }] } } },
};

const node = (status, message = "") => ({
  metadata: { name: "new" },
  status: { addresses: [{ type: "InternalIP", address: ADDRESS }], conditions: [{ type: "Ready", status, message }] },
});

function waiting({ reads, watch, remainingMs = 60_000, pods = [] }) {
  const step = { command: { inputs: {} }, host: { address: ADDRESS, nodeName: "new" }, remainingMs, note: vi.fn() };
  const api = {
    apps: { listDaemonSetForAllNamespaces: async () => ({ items: [POD_NETWORK] }) },
    core: {
      readNode: async () => (reads.length > 1 ? reads.shift() : reads[0]),
      listNamespacedService: async () => ({ items: [] }),
      listPodForAllNamespaces: async () => ({ items: pods }),
    },
    watchNode: vi.fn(watch),
  };
  return { step, api, ended: awaitNodeReady(step, api) };
}

test("the watch alone can end the wait", async () => {
  const { step, ended } = waiting({ reads: [node("False")], watch: async ({ passes }) => passes(node("True")) });
  await ended;
  expect(step.note).not.toHaveBeenCalled();
});

test("after a watch has failed, the step says why once, and reads the Node instead", async () => {
  const reads = [node("False"), node("False"), node("False"), node("True")];
  const { step, api, ended } = waiting({ reads, watch: () => Promise.reject(new Error("status 403")) });
  await ended;
  expect(api.watchNode).toHaveBeenCalledOnce();
  expect(step.note.mock.calls).toEqual([[expect.stringContaining("status 403")]]);
});

test("at the deadline, the error has the last reason that the watch saw", async () => {
  const watch = async ({ passes }) => passes(node("False", "no CNI"));
  const { ended } = waiting({ reads: [node("False", "starting")], watch, remainingMs: 50 });
  expect((await ended.catch(toFailure)).problems).toMatchObject([{ code: "NODE_NOT_READY", output: "no CNI" }]);
});

test("at the deadline, the error names the image that the pod network lacks", async () => {
  const container = { image: "hub/flannel:v9", state: { waiting: { reason: "ImagePullBackOff" } } };
  const pod = {
    metadata: { namespace: "net", name: "flannel-x", ownerReferences: [{ uid: "network" }] },
    spec: { nodeName: "new" },
    status: { initContainerStatuses: [container] },
  };
  const { ended } = waiting({ reads: [node("False")], watch: async () => false, remainingMs: 50, pods: [pod] });
  await expect(ended).rejects.toThrow("the pod net/flannel-x on new cannot pull the image hub/flannel:v9");
});
