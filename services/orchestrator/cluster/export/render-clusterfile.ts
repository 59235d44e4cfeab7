import { isIP } from "node:net";
import { posix } from "node:path";
import { stringify } from "yaml";
import { isMaster } from "../../../../lib/cluster/node-settings.js";
import { type Policy, policyOf } from "../../../../lib/cluster/rollout-policy.js";
import { actionOf } from "../../../../lib/clusterfile/plugins/phases.js";
import { formatTaint } from "../../../../lib/clusterfile/taints.js";
import type {
  AppEntry,
  ApplicationSpec,
  BackupSettings,
  ClusterSpec,
  ConfigSpec,
  Hook,
  HostConfig,
  HostSettings,
  HostSpec,
  Login,
  RegistrySpec,
} from "../../../../lib/contracts/types.js";
import { digestOf } from "../../../../lib/digest.js";
import { appFolder } from "../../../../lib/names.js";
import { hostPort } from "../../../../lib/network.js";

type Fields = Record<string, unknown>;

const isEmpty = (value: unknown): boolean =>
  value === undefined ||
  value === "" ||
  value === 0 ||
  (typeof value === "object" && Object.keys(value ?? {}).length === 0);

/** Drops the fields that are empty. */
const given = (fields: Fields): Fields =>
  Object.fromEntries(Object.entries(fields).filter(([, value]) => !isEmpty(value)));

const envList = (env: Record<string, string>): string[] =>
  Object.entries(env).map(([name, value]) => `${name}=${value}`);

/** Writes a duration in the largest unit that divides it evenly. */
function timeOf(seconds: number | undefined): string | undefined {
  const [unit, size] = Object.entries({ d: 86_400, h: 3_600, m: 60 }).find(
    ([, each]) => (seconds ?? 0) % each === 0,
  ) ?? ["s", 1];
  return seconds ? `${seconds / size}${unit}` : undefined;
}

interface Group {
  ips: string[];
  privateIps: string[];
  settings: Fields;
}

const jumpOf = ({ user, address, port }: Login): string => `${user}@${hostPort(address, port)}`;

/** The fields that say how to connect, without the credentials. */
function loginFields(login: Login | undefined, shared?: Login): Fields {
  const fieldsOf = (each: Login | undefined): Fields => ({
    user: each?.user,
    port: each?.port,
    bastion: each?.bastions.length ? each.bastions.map(jumpOf) : shared && "none",
    hostKeyPolicy: each?.strictHostKeys ? "strict" : shared && "trust-on-first-use",
  });
  const inherited = shared ? fieldsOf(shared) : {};
  const differs = ([name, value]: [string, unknown]): boolean =>
    JSON.stringify(value) !== JSON.stringify(inherited[name]);
  return given(Object.fromEntries(Object.entries(fieldsOf(login)).filter(differs)));
}

const mapValues = <T>(map: Record<string, T>, change: (value: T) => unknown): Fields =>
  Object.fromEntries(Object.entries(map).map(([key, value]) => [key, change(value)]));

function hostConfigFields(config: HostConfig | undefined): Fields {
  if (!config) return {};
  const { selinux, kubelet, containerd, proxy, sysctls, kernelModules, files } = config;
  return given({
    selinux,
    kubelet: kubelet && JSON.parse(kubelet),
    containerd:
      containerd &&
      given({
        ...containerd,
        runtimes: mapValues(containerd.runtimes, (runtime) => given({ ...runtime })),
        mirrors: mapValues(containerd.mirrors, ({ urls }) => urls),
        registries: mapValues(containerd.registries, (each) =>
          given({ ...each, insecure: each.insecure || undefined }),
        ),
      }),
    proxy: given({ ...proxy }),
    sysctls: sysctls?.values,
    kernelModules,
    files: files.map(({ content, ...file }) => ({ ...given(file), content })),
  });
}

/** Hosts with the same settings share an entry. */
function hostGroups({ hosts, ssh: shared, groupConfigs }: ClusterSpec): Fields[] {
  const ownConfigs = new Map(
    groupConfigs.flatMap(({ addresses, hostConfig }) => {
      const fields = hostConfigFields(hostConfig);
      return addresses.map((address) => [address, fields] as const);
    }),
  );
  const groups = new Map<string, Group>();
  const masterFirst = (host: HostSpec): number => Number(!isMaster(host));
  for (const { address, ssh, roles, labels, taints, env } of hosts.toSorted(
    (a, b) => masterFirst(a) - masterFirst(b),
  )) {
    const outer = ssh && isIP(ssh.address) ? ssh.address : address;
    const settings = {
      roles,
      ssh: loginFields(ssh ?? shared, shared),
      env: envList(env),
      labels,
      taints: taints.map(formatTaint),
      hostConfig: ownConfigs.get(address),
    };
    const key = digestOf([settings, outer === address]);
    const group: Group = groups.get(key) ?? { ips: [], privateIps: [], settings };
    groups.set(key, group);
    group.ips.push(outer);
    if (outer !== address) group.privateIps.push(address);
  }
  return [...groups.values()].map(({ settings, ...addresses }) => given({ ...addresses, ...settings }));
}

const document = (kind: string, name: string, spec: Fields): Fields => ({
  apiVersion: kind === "Application" ? "sealer.io/v2" : "sealer.io/v1",
  kind,
  metadata: { name },
  spec,
});

function hookDocument(hook: Hook): Fields {
  const { name, script: data, roles, addresses, selector, onFirstMaster } = hook;
  const on = onFirstMaster ? "master0" : selector || addresses.join();
  const plugin = given({ type: "SHELL", action: actionOf(hook), scope: on ? "" : roles.join("|"), on, data });
  return document("Plugin", name, plugin);
}

function hostSettingsDocuments(all: Record<string, HostSettings>): Fields[] {
  const values: Record<string, (settings: HostSettings) => string[]> = {
    HOSTNAME: ({ hostname }) => (hostname ? [hostname] : []),
    LABEL: ({ labels }) => envList(labels),
    TAINT: ({ taints }) => taints.map(formatTaint),
  };
  return Object.entries(values).flatMap(([type, valuesOf]) => {
    const lines = Object.entries(all).flatMap(([address, each]) =>
      valuesOf(each).map((value) => `${address} ${value}\n`),
    );
    return lines.length > 0 ? [document("Plugin", type.toLowerCase(), { type, data: lines.join("") })] : [];
  });
}

const fileFields = ({ path, data, merge, process, roles, restart }: ConfigSpec): Fields => ({
  ...given({ path, strategy: merge ? "merge" : "", process: process.join("|"), roles }),
  ...(restart && { restart: restart.names }),
  data,
});

function applicationFields(application: ApplicationSpec | undefined): Fields {
  const configs = application?.apps.map((app) => {
    const files = app.files.map((file) =>
      fileFields({ ...file, path: file.path.slice(appFolder(app.name).length + 1) }),
    );
    return given({ name: app.name, env: envList(app.env), launch: given({ cmds: app.commands }), files });
  });
  const launch = application?.launch && { launchApps: application.launch.names };
  return { ...given({ cmds: application?.commands, configs }), ...launch };
}

function appEntryFields({ image, name, namespace, values, env, application, files, ...rest }: AppEntry): Fields {
  return {
    ...given({ image, name, namespace, values: values && JSON.parse(values), env: envList(env) }),
    ...given({ delete: rest.delete, timeout: timeOf(rest.timeoutSeconds), files: files.map(fileFields) }),
    ...applicationFields(application),
  };
}

function applicationDocuments(name: string, application: ApplicationSpec | undefined): Fields[] {
  const spec = applicationFields(application);
  return Object.keys(spec).length > 0 ? [document("Application", name, spec)] : [];
}

/** The documents that follow the Cluster document. */
function otherDocuments(spec: ClusterSpec): Fields[] {
  return [
    ...Object.entries(spec.kubeadmDocuments).map(([kind, text]) => ({ kind, ...JSON.parse(text) })),
    ...spec.configs.map((config) => document("Config", posix.basename(config.path), fileFields(config))),
    ...spec.hooks.map(hookDocument),
    ...hostSettingsDocuments(spec.hostSettings),
    ...applicationDocuments(spec.name, spec.application),
  ];
}

function registryFields(registry: RegistrySpec): Fields {
  const { domain, port, username, password, ha, insecure, ca, certificateNames, certificateAddresses } = registry;
  const shared = { domain, port, username, password, insecure: insecure || undefined };
  if (registry.external) return { externalRegistry: given({ ...shared, ca }) };
  const cert = given({ subjectAltName: given({ dnsNames: certificateNames, ips: certificateAddresses }) });
  return { localRegistry: given({ ...shared, ha, cert }) };
}

function backupFields({ to, everySeconds, withRegistry, virtualHosted, ...rest }: BackupSettings): Fields {
  const flags = { withRegistry: withRegistry || undefined, virtualHosted: virtualHosted || undefined };
  return given({ to, every: timeOf(everySeconds), ...rest, ...flags });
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

/** Parsing the result gives the same spec, except for credentials. `secrets` names the placeholders in it. */
export function renderClusterfile(spec: ClusterSpec, secrets: string[]): string {
  const { name, image, agentPool, ssh, dataRoot, registry, snapshots } = spec;
  const fields = given({
    image,
    agentPool: agentPool === "default" ? "" : agentPool,
    secrets,
    ssh: loginFields(ssh),
    env: envList(spec.env),
    hosts: hostGroups(spec),
    api: given({
      virtualIp: spec.api?.virtualIp,
      oidc: given({ ...spec.api?.oidc, bindings: spec.api?.oidc?.bindings.map((binding) => given({ ...binding })) }),
    }),
    apps: spec.apps.map(appEntryFields),
    hostAliases: spec.hostAliases.map(({ address, names }) => ({ ip: address, hostnames: names })),
    hostConfig: hostConfigFields(spec.hostConfig),
    containerRuntime: given({ type: spec.containerRuntime }),
    dataRoot,
    registry: registry && registryFields(registry),
    backups: spec.backups && backupFields(spec.backups),
    certificates: given({ lifetime: timeOf(spec.certificateLifetimeSeconds) }),
    security: spec.security,
    upkeep: spec.upkeep && { ...spec.upkeep, window: given({ ...spec.upkeep.window }) },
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
