import { ROLES, type Role } from "../../../../lib/config/access-file.js";
import { notPermitted } from "../../../../lib/config/access-scope.js";
import type { ApiServices } from "../../../../lib/grpc/service-definition.js";
import type { Caller } from "../../engine/caller.js";

type Calls = { [Service in keyof ApiServices]: Record<Capitalize<keyof ApiServices[Service] & string>, Role> };

const NEEDED: Calls = {
  ClusterService: {
    ...{ GetCluster: "view", ListClusters: "view", CheckCertificates: "view", CheckSurge: "view" },
    ...{ Plan: "operate", Apply: "operate", LaunchApps: "operate", ScaleUp: "operate", ScaleDown: "operate" },
    ...{ Upgrade: "operate", Surge: "operate", Adopt: "operate", ScaleStorage: "operate" },
    ...{ DeleteCluster: "operate", RenewCertificates: "operate" },
    ...{ GetKubeconfig: "administer", Backup: "administer", UploadBackup: "administer", Restore: "administer" },
    ...{ ForgetCluster: "administer", ForgetHostKeys: "administer", SetLogin: "administer" },
    ...{ RevokeKubeconfigs: "administer" },
    ...{ Proxy: "administer", Exec: "administer", UploadFile: "administer", Copy: "administer" },
    ...{ Maintain: "administer", GetSupportBundle: "administer", GetClusterfile: "administer" },
  },
  OperationService: {
    ...{ GetOperation: "view", ListOperations: "view", WatchOperation: "view", ReadAudit: "view" },
    ...{ CancelOperation: "operate", ResumeOperation: "operate" },
  },
  RegistryService: { ListRegistry: "view", PushImages: "operate", PruneRegistry: "operate" },
  ImageService: {
    ...{ GetImage: "view", ListImages: "view" },
    ...{ LoadImage: "operate", SaveImage: "operate", ReadBlob: "operate", TagImage: "operate", RemoveImage: "operate" },
  },
};

/** The workflows that only an administrator may plan or resume. */
export const FOR_ADMINISTRATORS = ["restore", "maintain", "copy"] as const;

/** For a call such as slipway.v1.ClusterService/Apply. */
export function roleFor(method: string): Role {
  const [service = "", name = ""] = method.replace("slipway.v1.", "").split("/");
  return (NEEDED as Record<string, Record<string, Role>>)[service]?.[name] ?? "administer";
}

export function requireRole(caller: Caller, needed: Role, what: string): void {
  if (ROLES.indexOf(caller.role) < ROLES.indexOf(needed))
    throw notPermitted(`${what} with the role ${caller.role}: that needs ${needed}`);
}
