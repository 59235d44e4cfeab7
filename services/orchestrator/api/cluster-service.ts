import { publishAudit } from "../../../lib/audit/publish-audit.js";
import { parseAddresses } from "../../../lib/clusterfile/index.js";
import type * as v1 from "../../../lib/contracts/types.js";
import { badInput, failed, fromFailure } from "../../../lib/errors/slipway-error.js";
import { readKubeconfig } from "../../../lib/link/calls.js";
import { callService } from "../../../lib/link/link-call.js";
import type { ServiceContext } from "../../../lib/service/service-context.js";
import { clusterNames, findRecord } from "../intent/find-record.js";
import type { Workflow } from "../intent/intent.js";
import { readTarget } from "../intent/read-intent.js";
import type { SeenHost } from "../observe/observed.js";
import { Observer } from "../observe/observer.js";
import { ChangeRequest } from "../operations/change-request.js";
import type { Operations } from "../operations/operations.js";
import { auditingRefusal } from "./audit-refusal.js";

interface Found {
  spec: v1.ClusterSpec;
  observer: Observer;
  live: v1.LiveCluster;
}

async function findLive(context: ServiceContext, request: v1.GetClusterRequest): Promise<Found> {
  const { spec } = await readTarget(context, request);
  const observer = new Observer(context, spec);
  await observer.findCluster();
  const { live, apiProblems, hosts } = observer.observed;
  if (live) return { spec, observer, live };
  if (apiProblems.length > 0) throw fromFailure({ kind: "FAILURE_KIND_FAILED", problems: apiProblems });
  const causes = [...hosts.values()].flatMap(({ observation }) => observation?.error ?? observation?.unreachable ?? []);
  const next = "bring a master back or, if the cluster is not installed yet, run `slipway apply -f FILE`";
  throw failed(
    { code: "CLUSTER_UNOBSERVABLE", message: `no working master of ${spec.name} was found`, next },
    ...causes,
  );
}

function statusOf({ address, spec, node }: SeenHost): v1.HostStatus {
  return {
    address,
    name: node?.name ?? "",
    roles: node?.record?.roles ?? spec.roles,
    state: node ? (node.ready ? "ready" : "not-ready") : "not-joined",
    kubeletVersion: node?.kubeletVersion ?? "",
    managed: node?.record !== undefined,
  };
}

export function clusterService(context: ServiceContext, operations: Operations, caller: string): v1.ClusterService {
  const { bus, records } = context;
  const start = async (workflow: Workflow, request: v1.PlanRequest): Promise<{ operation: v1.Operation }> => ({
    operation: await operations.start(new ChangeRequest(request), workflow, caller),
  });
  return {
    plan: async (request) => ({ plan: await operations.plan(new ChangeRequest(request)) }),
    apply: (apply) => start("apply", { apply }),
    scaleUp: (scaleUp) => start("scale-up", { scaleUp }),
    scaleDown: (scaleDown) => start("scale-down", { scaleDown }),
    deleteCluster: (deleteCluster) => start("delete", { deleteCluster }),
    listClusters: async () => ({ names: await clusterNames(records) }),

    async getCluster(request): Promise<v1.GetClusterResponse> {
      const { spec, observer, live } = await findLive(context, request);
      return {
        name: spec.name,
        image: live.state?.image ?? spec.image,
        installed: live.state !== undefined,
        hosts: [...observer.observed.hosts.values()].map(statusOf),
        etcdMembers: live.etcdMembers,
        registryHosts: live.state?.registryHosts ?? [],
        lastOperation: (await records.clusters.get(spec.name))?.lastOperation ?? "",
      };
    },

    async getKubeconfig(request): Promise<v1.GetKubeconfigResponse> {
      const { spec, observer } = await findLive(context, request);
      const { text } = await callService(context, spec.agentPool, readKubeconfig, { gateways: observer.gateways });
      await publishAudit(bus, "kubeconfig-read", { cluster: spec.name, caller });
      return { kubeconfig: text };
    },

    async forgetCluster({ cluster }): Promise<v1.ForgetClusterResponse> {
      const { name } = await findRecord(records, cluster);
      const forgetting = operations.exclusively(name, caller, () => records.clusters.delete(name));
      await auditingRefusal(bus, { cluster: name, workflow: "forget", caller }, forgetting);
      await publishAudit(bus, "cluster-forgotten", { cluster: name, caller });
      return { name };
    },

    async forgetHostKeys(request): Promise<v1.ForgetHostKeysResponse> {
      const pool = request.pool || "default";
      const { addresses, problems } = parseAddresses(request.addresses);
      if (problems.length > 0) throw badInput(...problems);
      if (!/^[\w-]+$/.test(pool)) throw badInput({ code: "INVALID_POOL", message: `${pool} is not a pool's name` });
      for (const host of addresses) {
        if (!(await records.hostKeys(pool).get(host))) continue;
        await records.hostKeys(pool).delete(host);
        await publishAudit(bus, "host-key-forgotten", { host, caller });
      }
      return {};
    },
  };
}
