// The settings that the profiles take from the CIS Kubernetes Benchmark. Each comment gives the control's number.
import { CA_FILE } from "../../../../lib/cluster/authority.js";
import {
  AUDIT_FOLDER,
  AUDIT_POLICY_FILE,
  AUDIT_VOLUME,
  admissionFileFor,
  apiServerFlagsOf,
  FIRST_MINOR_OF_POD_SECURITY,
  FIRST_MINOR_OF_SECCOMP_DEFAULT,
  hasOwnKubeletCertificates,
} from "../../../../lib/cluster/hardening.js";
import type { ProfileSettings, ProfileTerms } from "./with-profile.js";

/** TLS 1.3 has fixed suites, so these apply only to clients of TLS 1.2. */
const CIPHER_SUITES: string[] = ["ECDSA", "RSA"].flatMap((key) => [
  `TLS_ECDHE_${key}_WITH_AES_128_GCM_SHA256`,
  `TLS_ECDHE_${key}_WITH_AES_256_GCM_SHA384`,
  `TLS_ECDHE_${key}_WITH_CHACHA20_POLY1305`,
]);

// Before this minor version, a Job runs its pods again if the finished ones have been deleted.
const FIRST_MINOR_OF_JOB_TRACKING = 26;

/** 1.2.16 to 1.2.19, and 3.2.1. */
export function auditSettings({ profile, given }: ProfileTerms): ProfileSettings {
  const own = apiServerFlagsOf(given);
  const hasOwnLog = "audit-log-path" in own;
  // A policy that was written for a webhook may log contents that its owner does not want on the masters' disks.
  const usesWebhookOnly = !hasOwnLog && "audit-policy-file" in own && "audit-webhook-config-file" in own;
  if (profile === "none" || usesWebhookOnly || own["audit-log-path"] === "") return {};
  const volume = { name: AUDIT_VOLUME, hostPath: AUDIT_FOLDER, mountPath: AUDIT_FOLDER };
  return {
    apiServer: {
      "audit-policy-file": AUDIT_POLICY_FILE,
      "audit-log-path": `${AUDIT_FOLDER}/audit.log`,
      "audit-log-maxage": "30",
      "audit-log-maxbackup": "10",
      "audit-log-maxsize": "100",
    },
    volumes: hasOwnLog ? [] : [{ ...volume, pathType: "DirectoryOrCreate" }],
  };
}

/** The settings that break no workload. */
export function hardenedSettings({ profile, minor, given }: ProfileTerms): ProfileSettings {
  if (profile === "none") return {};
  return {
    apiServer: {
      // 1.2.5. Certificates that Slipway does not issue may come from any CA.
      ...(!hasOwnKubeletCertificates(given) && { "kubelet-certificate-authority": CA_FILE }),
      // 1.2.15 and 1.2.29
      profiling: "false",
      "tls-cipher-suites": CIPHER_SUITES.join(),
    },
    // 1.3.1 and 1.3.2
    controllerManager: {
      "terminated-pod-gc-threshold": minor >= FIRST_MINOR_OF_JOB_TRACKING ? "1000" : "12500",
      profiling: "false",
    },
    // 1.4.1
    scheduler: { profiling: "false" },
    // 4.2.12
    kubelet: { tlsCipherSuites: CIPHER_SUITES },
  };
}

/** The settings that may break one. */
export function restrictedSettings({ profile, minor, given }: ProfileTerms): ProfileSettings {
  if (profile !== "restricted") return {};
  // The API server does not start if a plugin is both enabled and disabled.
  const disabled = apiServerFlagsOf(given)["disable-admission-plugins"]?.split(",") ?? [];
  const plugins = ["NodeRestriction", "DenyServiceExternalIPs"].filter((name) => !disabled.includes(name));
  return {
    apiServer: {
      // 5.2
      "admission-control-config-file": admissionFileFor(minor),
      ...(minor < FIRST_MINOR_OF_POD_SECURITY && { "feature-gates": "PodSecurity=true" }),
      // 1.2.3 and 1.2.30
      "enable-admission-plugins": plugins.join(),
      "service-account-extend-token-expiration": "false",
    },
    // 4.2.13 and 4.2.14
    kubelet: { podPidsLimit: 4096, ...(minor >= FIRST_MINOR_OF_SECCOMP_DEFAULT && { seccompDefault: true }) },
  };
}
