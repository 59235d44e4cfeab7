import { isMaster } from "../../../lib/cluster/node-settings.js";
import type { Host } from "../../../lib/contracts/types.js";

function inBatches<T>(items: T[], size: number): T[][] {
  return Array.from({ length: Math.ceil(items.length / size) }, (_, index) =>
    items.slice(index * size, (index + 1) * size),
  );
}

/** Masters singly, and then the workers. */
export function batchesOfNodes(hosts: Host[], workersAtOnce: number): Host[][] {
  const workers = hosts.filter((host) => !isMaster(host));
  return [...inBatches(hosts.filter(isMaster), 1), ...inBatches(workers, workersAtOnce)];
}
