import { stringify } from "yaml";
import { type Policy, policyOf } from "../../../../lib/cluster/rollout-policy.js";
import type { ClusterSpec, RegistrySpec } from "../../../../lib/contracts/types.js";
import { envList, type Fields, given, timeOf } from "./fields.js";
import { hostGroups, loginFields } from "./host-fields.js";
import { otherDocuments } from "./other-documents.js";

function registryFields(registry: RegistrySpec): Fields {
  const { domain, port, username, password, ha, insecure, ca, certificateNames, certificateAddresses } = registry;
  const shared = { domain, port, username, password, insecure: insecure || undefined };
  if (registry.external) return { externalRegistry: given({ ...shared, ca }) };
  const cert = given({ subjectAltName: given({ dnsNames: certificateNames, ips: certificateAddresses }) });
  return { localRegistry: given({ ...shared, ha, cert }) };
}

function policyFields({ maxUnavailable, drain, surge }: Policy): Fields {
  const usual = policyOf();
  return {
    upgrade: given({ maxUnavailable: maxUnavailable === usual.maxUnavailable ? "" : maxUnavailable }),
    drain: given({
      timeout: timeOf(drain.timeoutSeconds),
      force: drain.force,
      budgetTimeout: drain.budgetTimeoutSeconds === 0 ? "0s" : timeOf(drain.budgetTimeoutSeconds),
      expectedTime: drain.expectedSeconds === usual.drain.expectedSeconds ? "" : timeOf(drain.expectedSeconds),
      ignoredNamespaces: drain.ignoredNamespaces,
    }),
    surge: given({
      provider: surge.provider,
      timeout: surge.timeoutSeconds === usual.surge.timeoutSeconds ? "" : timeOf(surge.timeoutSeconds),
      onTimeout: surge.onTimeout === usual.surge.onTimeout ? "" : surge.onTimeout,
      extraMachinePools: surge.extraPools,
      cluster: surge.machineCluster,
    }),
  };
}

/** Reading it gives the same spec, but for credentials. `secrets` names the placeholders in it. */
export function renderClusterfile(spec: ClusterSpec, secrets: string[]): string {
  const { name, image, agentPool, ssh, dataRoot, registry, snapshots } = spec;
  const fields = given({
    image,
    agentPool: agentPool === "default" ? "" : agentPool,
    secrets,
    ssh: loginFields(ssh),
    env: envList(spec.env),
    hosts: hostGroups(spec.hosts, ssh),
    hostAliases: spec.hostAliases.map(({ address, names }) => ({ ip: address, hostnames: names })),
    hostConfig: given({ selinux: spec.hostConfig?.selinux }),
    containerRuntime: given({ type: spec.containerRuntime }),
    dataRoot,
    registry: registry && registryFields(registry),
    certificates: given({ lifetime: timeOf(spec.certificateLifetimeSeconds) }),
    preflight: given({ waive: spec.waivedChecks }),
    snapshots:
      snapshots &&
      given({
        every: timeOf(snapshots.everySeconds),
        keep: snapshots.keep,
        folder: snapshots.folder,
        recipients: snapshots.recipients,
        unencrypted: snapshots.unencrypted || undefined,
      }),
    ...policyFields(policyOf(spec.policy)),
  });
  const cluster = { apiVersion: "sealer.io/v2", kind: "Cluster", metadata: { name }, spec: fields };
  const advice = [
    "# Add your own SSH credentials to spec.ssh, as pk, passwdFile or passwdEnv.\n",
    secrets.length > 0
      ? "# Each name in spec.secrets is a variable to export. Its value takes the place of ((NAME)).\n"
      : "",
  ];
  // Like Kubernetes, sealer reads YAML 1.1.
  const options = { version: "1.1", lineWidth: 0, aliasDuplicateObjects: false } as const;
  return advice.join("") + [cluster, ...otherDocuments(spec)].map((each) => stringify(each, options)).join("---\n");
}
