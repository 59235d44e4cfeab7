import { isMaster, isSpare } from "../../../../lib/cluster/node-settings.js";
import { appEntryCodec, clusterSpecCodec } from "../../../../lib/contracts/codecs.js";
import type {
  ClusterSpec,
  GetClusterfileResponse,
  HostConfig,
  HostSpec,
  SurveyedApp,
} from "../../../../lib/contracts/types.js";
import { required } from "../../../../lib/errors.js";
import { installedImages } from "../app-settings.js";
import { addressesOf, type Observed } from "../observed.js";
import { renderClusterfile } from "./render-clusterfile.js";
import { savedClusterfileOf, withDeclaredNames } from "./saved-clusterfile.js";

interface DesiredState {
  spec: ClusterSpec;
  secrets: string[];
}

/**
 * Takes the members and the image from the live cluster, and the logins from `own`. The rest comes from the cluster's
 * saved copy, unless `own` is known to be as new: the edit of an apply that failed never reached that copy.
 */
export function desiredState(own: ClusterSpec, { live, hosts }: Observed, isOwnCurrent: boolean): DesiredState {
  const saved = live?.clusterfile?.spec && !isOwnCurrent ? live.clusterfile : savedClusterfileOf(own);
  const spec = required(saved.spec, "the saved Clusterfile");
  const savedHosts = new Map(spec.hosts.map((host) => [host.address, host]));
  const members = [...hosts.values()].flatMap(({ address, node, spec: listed }) => {
    const settings = live ? node?.record : listed;
    if (!settings || isSpare(settings)) return [];
    const { roles, labels, taints } = settings;
    return { ...listed, roles, labels, taints, env: savedHosts.get(address)?.env ?? {} };
  });
  // Sorting makes the file the same, whichever master was asked.
  const rank = (host: HostSpec): string => `${isMaster(host) ? 0 : 1} ${host.address}`;
  members.sort((a, b) => rank(a).localeCompare(rank(b), "en", { numeric: true }));
  const isMember = new Set(addressesOf(members));
  const spares = spec.hosts
    .filter((host) => isSpare(host) && !isMember.has(host.address))
    .map((host) => ({ ...host, ssh: hosts.get(host.address)?.spec.ssh }));
  const image = live?.state?.upgrade?.image ?? live?.state?.image ?? own.image;
  const whole = { ...spec, image, agentPool: own.agentPool, ssh: own.ssh, hosts: [...members, ...spares] };
  // Nodes and logins hold declared values in the clear, and so does a copy that an earlier release left in the cluster.
  return withDeclaredNames(whole, saved.secrets, own.secrets);
}

/** Lists the app images as the cluster has them, which includes those that `run` has launched. */
function withInstalledApps({ spec, secrets }: DesiredState, { live }: Observed, surveyed: SurveyedApp[]): DesiredState {
  const installed = installedImages(spec.apps, live?.apps ?? [], surveyed);
  const declared = new Map(installed.flatMap((each) => each.secrets).map((secret) => [secret.name, secret]));
  const apps = installed.flatMap(({ entry }) => entry ?? []);
  const saved = savedClusterfileOf(clusterSpecCodec.create({ apps, secrets: [...declared.values()] }));
  const whole = { ...spec, apps: [...spec.apps.filter(({ image }) => !image), ...(saved.spec?.apps ?? [])] };
  return withDeclaredNames(whole, [...secrets, ...saved.secrets], []);
}

/** Hiding secrets parses the file's Configs, so a server runs this and the next function in a job process. */
export function exportedClusterfile(
  own: ClusterSpec,
  observed: Observed,
  isOwnCurrent: boolean,
  surveyed: SurveyedApp[] = [],
): GetClusterfileResponse {
  const { spec, secrets } = withInstalledApps(desiredState(own, observed, isOwnCurrent), observed, surveyed);
  return { clusterfile: renderClusterfile(spec, secrets), secrets };
}

/** The Clusterfile's scripts and files are left out, since what is secret in them can only be guessed. */
export function clusterfileForSupport(own: ClusterSpec, observed: Observed): string {
  const { spec, secrets } = desiredState(own, observed, true);
  const hooks = spec.hooks.map((hook) => ({ ...hook, script: "[left out]" }));
  const configs = spec.configs.map((config) => ({ ...config, data: "[left out]" }));
  const withoutFiles = (config: HostConfig | undefined): HostConfig | undefined =>
    config && {
      ...config,
      containerd: config.containerd && { ...config.containerd, toml: config.containerd.toml && "[left out]" },
      files: config.files.map((file) => ({ ...file, content: "[left out]" })),
    };
  const groupConfigs = spec.groupConfigs.map((group) => ({ ...group, hostConfig: withoutFiles(group.hostConfig) }));
  const hostConfig = withoutFiles(spec.hostConfig);
  const apps = spec.apps.map(({ image, name, namespace }) => appEntryCodec.create({ image, name, namespace }));
  return renderClusterfile(
    { ...spec, hooks, configs, hostConfig, groupConfigs, application: undefined, apps },
    secrets,
  );
}
