import { credentialsOf, externalEtcdOf, parseEndpoint } from "../cluster/external-etcd.js";
import type { ClusterSpec } from "../contracts/types.js";
import type { Field } from "./field.js";
import type { Finding } from "./report.js";

type Settings = Pick<ClusterSpec, "kubeadmDocuments" | "snapshots" | "backups" | "hooks">;

export const NEEDS_LOCAL_ETCD = "NEEDS_LOCAL_ETCD";
export const BACKUP_ADVICE = "save etcd with `etcdctl snapshot save`, and /etc/kubernetes from a master";

/** Returns the errors of settings that have etcd.external, beyond those that kubeadm itself would find. */
export function externalEtcdFaults(settings: Settings): Finding[] {
  const etcd = externalEtcdOf(settings);
  if (!etcd) return [];
  const needsLocalEtcd = (what: string): Finding => ({
    code: NEEDS_LOCAL_ETCD,
    message: `${what} cannot go with etcd.external: Slipway takes snapshots only of an etcd that it runs`,
    next: `remove it, and ${BACKUP_ADVICE}`,
  });
  // An endpoint is not quoted, since a URL may hold a password.
  const invalid = (what: string): Finding => ({
    code: "INVALID_ETCD_ENDPOINT",
    message: `etcd.external ${what}`,
    next: "list each member's client URL under `endpoints`, such as https://192.0.2.1:2379",
  });
  const schemes = new Set(etcd.endpoints.flatMap((url) => parseEndpoint(url)?.usesTls ?? []));
  return [
    ...(etcd.endpoints.length === 0 ? [invalid("has no endpoint")] : []),
    ...etcd.endpoints.flatMap((url, index) =>
      parseEndpoint(url)
        ? []
        : invalid(`has an endpoint, number ${index + 1}, that is not of the form https://HOST:PORT`),
    ),
    ...(schemes.size > 1 ? [invalid("has endpoints with and without TLS")] : []),
    ...(settings.snapshots ? [needsLocalEtcd("spec.snapshots")] : []),
    ...(settings.backups ? [needsLocalEtcd("spec.backups")] : []),
    ...(settings.hooks.some(({ script }) => script.includes("save_etcd_snapshot"))
      ? [needsLocalEtcd("an ETCD plugin")]
      : []),
  ];
}

/** Reports at the line of etcd.external in the file's ClusterConfiguration. */
export function checkExternalEtcd(settings: Settings, document: Field | undefined): void {
  const [etcd, field] = [externalEtcdOf(settings), document?.peek("etcd").peek("external")];
  if (!etcd || !field) return;
  for (const fault of externalEtcdFaults(settings)) field.report.mistake(field.line, fault);
  if (credentialsOf(etcd).length === 0 && etcd.endpoints.some((url) => url.startsWith("http:")))
    field.warn(
      "ETCD_WITHOUT_TLS",
      "has no TLS, so whoever reaches it can read and change the whole cluster",
      "serve etcd with TLS and client certificates, and give caFile, certFile and keyFile",
    );
}
