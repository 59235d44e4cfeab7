import { publishAudit } from "../../../lib/bus/audit.js";
import { DUE_DAYS } from "../../../lib/cluster/certificates.js";
import { isSpare } from "../../../lib/cluster/node-settings.js";
import { hostKeyNames } from "../../../lib/clusterfile/ssh/jump.js";
import { notPermitted } from "../../../lib/config/access-scope.js";
import type * as v1 from "../../../lib/contracts/types.js";
import { badInput } from "../../../lib/errors.js";
import { isPoolName } from "../../../lib/names.js";
import type { ServiceContext } from "../../../lib/service/service-context.js";
import { certificatesOf, factsOf, loginProblemsOf } from "../cluster/observed.js";
import { Observer, requireLive } from "../cluster/observer.js";
import { certificateProblems } from "../cluster/problems.js";
import { findRecord, readTarget } from "../cluster/read-target.js";
import { auditingRefusal, type Caller } from "../engine/caller.js";
import { ChangeRequest } from "../engine/change-request.js";
import type { Operations } from "../engine/operations.js";
import type { Call } from "../planning/workflow.js";
import { ALL_WORKFLOWS } from "../workflows/index.js";
import { checkSurge } from "../workflows/surge/surge.js";
import { planWithRecord } from "./access/plan-with-record.js";
import { revokeKubeconfigs } from "./access/revoke-kubeconfigs.js";
import { requireRole } from "./access/roles.js";
import { receiveBackup, streamBackup } from "./backup-calls.js";
import { downloadBackup, listBackups, sendRequestedBackup } from "./bucket-calls.js";
import { getCluster } from "./fleet/check-cluster.js";
import { getClusterCheck, listClusters } from "./fleet/list-clusters.js";
import { getKubeconfig } from "./get-kubeconfig.js";
import { execOnHosts } from "./hosts/exec-on-hosts.js";
import { proxyConnection } from "./hosts/proxy-connection.js";
import { setLogin } from "./hosts/set-login.js";
import { stageFile } from "./hosts/stage-file.js";
import { checkSecurity } from "./reports/check-security.js";
import { exportClusterfile } from "./reports/export-clusterfile.js";
import { inspectCluster } from "./reports/inspect-cluster.js";
import { supportBundle } from "./reports/support-bundle.js";

/** One call for each workflow, which starts its operation. */
function workflowCalls(operations: Operations, asker: Caller): Pick<v1.ClusterService, Call> {
  const calls = ALL_WORKFLOWS.map(({ call }) => [
    call,
    async (request: object) => ({ operation: await operations.start(new ChangeRequest({ [call]: request }, asker)) }),
  ]);
  return Object.fromEntries(calls) as Pick<v1.ClusterService, Call>;
}

export function clusterService(context: ServiceContext, operations: Operations, asker: Caller): v1.ClusterService {
  const { bus, records, accessScope } = context;
  const caller = asker.name;
  // A Clusterfile or a kubeconfig makes Slipway connect to whatever hosts it names.
  const checkOwnTarget = (isGiven: unknown): void => {
    if (isGiven) requireRole(asker, "operate", "give a Clusterfile or a kubeconfig");
  };
  return {
    ...workflowCalls(operations, asker),

    async plan(request): Promise<v1.PlanResponse> {
      if (asker.role === "plan" && request.apply && !request.apply.keepUnlisted)
        return { plan: await planWithRecord(context, request.apply) };
      requireRole(asker, "operate", "plan anything but an apply of a whole Clusterfile");
      for (const { call, name, role } of ALL_WORKFLOWS) if (request[call]) requireRole(asker, role, `plan a ${name}`);
      return { plan: await operations.plan(new ChangeRequest(request, asker)) };
    },
    uploadFile: (pieces) => stageFile(context, pieces, caller),
    backup: (request) => streamBackup(context, request, caller),
    sendBackup: (request, signal) => sendRequestedBackup(context, request, { caller, signal }),
    listBackups: (request) => listBackups(context, request),
    downloadBackup: (request, signal) => downloadBackup(context, request, { caller, signal }),
    uploadBackup: (pieces) => receiveBackup(context, pieces, caller),

    listClusters: (request) => listClusters(context, request),
    getClusterCheck: ({ cluster }) => getClusterCheck(context, cluster),

    async getCluster(request): Promise<v1.GetClusterResponse> {
      checkOwnTarget(request.clusterfile);
      return getCluster(context, request);
    },

    async checkSurge(request): Promise<v1.CheckSurgeResponse> {
      checkOwnTarget(request.clusterfile || request.surge?.kubeconfig);
      return checkSurge(context, request);
    },

    async checkSecurity(request): Promise<v1.CheckSecurityResponse> {
      checkOwnTarget(request.clusterfile);
      return checkSecurity(context, request);
    },

    async inspectCluster(request): Promise<v1.InspectClusterResponse> {
      checkOwnTarget(request.clusterfile);
      return inspectCluster(context, request);
    },

    async checkCertificates(request): Promise<v1.CheckCertificatesResponse> {
      checkOwnTarget(request.clusterfile);
      const { spec } = await readTarget(context, request);
      const observer = new Observer(context, spec);
      await observer.findCluster();
      await observer.lookAt(({ known, node, spec }) => (known && !isSpare(spec)) || node?.record !== undefined);
      const { observed } = observer;
      const hosts = [...observed.hosts.values()];
      const certificates = hosts.filter((host) => factsOf(host)?.owner?.cluster === spec.name).flatMap(certificatesOf);
      if (certificates.length === 0) requireLive(spec.name, observed);
      const unreachable = loginProblemsOf(hosts);
      return { name: spec.name, certificates, problems: [...certificateProblems(observed, DUE_DAYS), ...unreachable] };
    },

    getKubeconfig: (request) => getKubeconfig(context, request, asker),
    revokeKubeconfigs: (request) => revokeKubeconfigs(context, request, caller),
    proxy: (pieces, signal) => proxyConnection(context, pieces, caller, signal),
    exec: (request) => execOnHosts(context, request, caller),
    getClusterfile: (request) => exportClusterfile(context, request, caller),
    getSupportBundle: (request) => supportBundle(context, operations.catalogue, request, caller),

    async setLogin(request): Promise<v1.SetLoginResponse> {
      const { name, pool } = await findRecord(context, request.cluster);
      const fields = { cluster: name, pool, caller };
      const setting = operations.whileIdle(name, () => setLogin(context, name, request));
      const response = await auditingRefusal(bus, { ...fields, workflow: "set-login" }, setting);
      await publishAudit(bus, "login-set", { ...fields, hosts: response.addresses });
      return response;
    },

    async forgetCluster({ cluster }): Promise<v1.ForgetClusterResponse> {
      const { name, pool } = await findRecord(context, cluster);
      const forgetting = operations.exclusively(name, caller, () => records.clusters.delete(name));
      await auditingRefusal(bus, { cluster: name, pool, workflow: "forget", caller }, forgetting);
      await publishAudit(bus, "cluster-forgotten", { cluster: name, pool, caller });
      return { name };
    },

    async forgetHostKeys(request): Promise<v1.ForgetHostKeysResponse> {
      const pool = request.pool || "default";
      const { names, problems } = hostKeyNames(request.addresses);
      if (problems.length > 0) throw badInput(...problems);
      if (!isPoolName(pool)) throw badInput({ code: "INVALID_POOL", message: `${pool} is not a pool's name` });
      if (!accessScope.hasPool(pool))
        throw notPermitted(`forget host keys, which all clusters of the pool ${pool} share`);
      for (const host of names) {
        if (!(await records.hostKeys(pool).get(host))) continue;
        await records.hostKeys(pool).delete(host);
        await publishAudit(bus, "host-key-forgotten", { host, pool, caller });
      }
      return {};
    },
  };
}
