import { ROLES, type Role } from "../../../../lib/config/access-file.js";
import { notPermitted } from "../../../../lib/config/access-scope.js";
import type { ApiServices } from "../../../../lib/grpc/service-definition.js";
import type { Caller } from "../../engine/caller.js";
import type { Call } from "../../planning/workflow.js";
import { ALL_WORKFLOWS } from "../../workflows/index.js";

type Roles<Service> = Record<Exclude<keyof Service, Call>, Role>;

/** The least role for each call that starts no operation. The other calls have theirs in the table of workflows. */
const NEEDED: { [Service in keyof ApiServices]: Roles<ApiServices[Service]> } = {
  ClusterService: {
    ...{ getCluster: "view", listClusters: "view", checkCertificates: "view", checkSurge: "view" },
    checkSecurity: "view",
    getClusterCheck: "view",
    plan: "plan",
    // The answer has kubeadm's settings as they are, with any secret in them.
    inspectCluster: "administer",
    ...{ listBackups: "view", sendBackup: "backup", downloadBackup: "administer" },
    ...{ getKubeconfig: "operate", revokeKubeconfigs: "administer", proxy: "administer" },
    ...{ backup: "administer", uploadBackup: "administer", getClusterfile: "administer" },
    ...{ forgetCluster: "administer", forgetHostKeys: "administer", setLogin: "administer" },
    ...{ exec: "administer", uploadFile: "administer", getSupportBundle: "administer" },
  },
  OperationService: {
    ...{ getOperation: "view", listOperations: "view", watchOperation: "view", readAudit: "view" },
    ...{ listAudit: "view", getCaller: "view" },
    ...{ cancelOperation: "operate", resumeOperation: "operate" },
  },
  RegistryService: { listRegistry: "view", pushImages: "operate", pruneRegistry: "operate" },
  ImageService: {
    ...{ getImage: "view", listImages: "view", getImageSbom: "view", addImageSignature: "operate" },
    ...{ loadImage: "operate", saveImage: "operate", readBlob: "operate", tagImage: "operate", removeImage: "operate" },
  },
};

const ROLES_BY_SERVICE: Record<string, Record<string, Role>> = {
  ...NEEDED,
  ClusterService: {
    ...NEEDED.ClusterService,
    ...Object.fromEntries(ALL_WORKFLOWS.map(({ call, role }) => [call, role])),
  },
};

/** Takes a method's full name, such as slipway.v1.ClusterService/Apply. An unknown method needs the highest role. */
export function roleFor(method: string): Role {
  const [service = "", name = ""] = method.replace("slipway.v1.", "").split("/");
  return ROLES_BY_SERVICE[service]?.[name.replace(/^./, (first) => first.toLowerCase())] ?? "administer";
}

export function requireRole(caller: Caller, needed: Role, what: string): void {
  // Whoever opens a pull request may have the role plan, so that role writes nothing, not even a backup.
  if (ROLES.indexOf(caller.role) < ROLES.indexOf(needed) || (caller.role === "plan" && needed === "backup"))
    throw notPermitted(`${what} with the role ${caller.role}: that needs ${needed}`);
}
