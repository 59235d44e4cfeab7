import { parseWorkload } from "../../../lib/cluster/storage-goal.js";
import type { StorageAccess } from "../../../lib/contracts/types.js";
import { badInput, required } from "../../../lib/errors.js";
import { type KubernetesApi, NOT_FOUND, unlessStatus } from "../access/kubernetes-api.js";
import type { Database, Operator, Store } from "./database/database.js";
import { Workload } from "./database/workload.js";
import { nebulaGraph } from "./nebula/index.js";

export const DATABASES: Database[] = [nebulaGraph];

export interface OpenDatabase {
  database: Database;
  workload: Workload;
  store: Store;
  operator: Operator | undefined;
}

async function findWorkload(api: KubernetesApi, spelled: string): Promise<Workload> {
  const { namespace, name } = required(parseWorkload(spelled), "the workload");
  for (const each of [name, ...DATABASES.map((database) => database.statefulSetOf(name))]) {
    const set = await unlessStatus(NOT_FOUND, api.apps.readNamespacedStatefulSet({ namespace, name: each }));
    if (set) return new Workload(api, set);
  }
  throw badInput({
    code: "WORKLOAD_NOT_FOUND",
    message: `there is no StatefulSet ${spelled}, and none of an operator's resource with that name`,
    next: `see \`kubectl -n ${namespace} get statefulsets.apps\``,
  });
}

export async function withDatabase<T>(
  api: KubernetesApi,
  spelled: string,
  access: StorageAccess,
  work: (opened: OpenDatabase) => Promise<T>,
): Promise<T> {
  const workload = await findWorkload(api, spelled);
  const database = DATABASES.find((each) => each.runsIn(workload.set, access));
  if (!database) {
    throw badInput({
      code: "UNKNOWN_DATABASE",
      message: `${workload.title} runs no database that Slipway recognises`,
      next: DATABASES.map(({ advice }) => advice).join("; "),
    });
  }
  const opened = { database, workload, ...(await database.open(workload, access)) };
  return work(opened).finally(() => opened.store.close());
}
