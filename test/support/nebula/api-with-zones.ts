import { afterAll, afterEach, beforeAll } from "vitest";
import { BareApiServer } from "../bare-api-server.js";
import { BareStoraged } from "./bare-storaged.js";
import { LEADERS } from "./meta-model.js";

export const dataJobs = ({ metad }) => metad.jobs.filter(({ type }) => type !== LEADERS);
export const reelect = ({ metad }) => metad.balanceLeaders();

/** Gives the current suite a real API server with a Node in each of three zones, and a way to add storaged to it. */
export function useApiWithZones() {
  const api = new BareApiServer();
  beforeAll(async () => {
    await api.start();
    for (const zone of ["a", "b", "c"]) {
      const name = `node-${zone}`;
      await api.call("POST", "/api/v1/nodes", {
        status: { conditions: [{ type: "Ready", status: "True" }] },
        metadata: { name, labels: { "topology.kubernetes.io/zone": zone, "kubernetes.io/hostname": name } },
      });
    }
  });
  afterEach(() => {
    api.intercept = () => undefined;
  });
  afterAll(() => api.stop());
  return { api, storagedOf: (replicas, terms = {}) => new BareStoraged(api).up(replicas, terms) };
}
