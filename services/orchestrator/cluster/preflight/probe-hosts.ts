import pLimit from "p-limit";
import {
  API_PROXY_PORT,
  API_SERVER_PORT,
  ETCD_PORTS,
  KUBELET_PORT,
  peerPorts,
  portsCalledOnMaster,
  registryPorts,
} from "../../../../lib/cluster/endpoints.js";
import { runsEtcd } from "../../../../lib/cluster/external-etcd.js";
import { etcdDataOf } from "../../../../lib/cluster/kubeadm-settings.js";
import { isMaster } from "../../../../lib/cluster/node-settings.js";
import { registryLayers } from "../../../../lib/cluster/rootfs.js";
import { probeRequestCodec } from "../../../../lib/contracts/codecs.js";
import type { Endpoint, HostSpec, Probe, ProbeRequest, Recipe } from "../../../../lib/contracts/types.js";
import { toFailure } from "../../../../lib/errors.js";
import { containerRuntimeOf } from "../../../../lib/hosts/container-runtimes.js";
import { managedFirewalls } from "../../../../lib/hosts/firewall-rules.js";
import { probeHost } from "../../../../lib/service/calls.js";
import type { DesiredCluster } from "../desired-cluster.js";
import { addressesOf, factsOf, type SeenHost } from "../observed.js";
import { asHost, type Observer } from "../observer.js";
import { modulesNeeded } from "./check-modules.js";
import { folderUses } from "./check-mounts.js";

export const MIB: number = 1024 * 1024;

const KUBE_PROXY_PORT = 10_256;
const ETCD_METRICS_PORT = 2381;
const CONTROLLER_PORTS: number[] = [10_257, 10_259];

export function portsListenedOn(recipe: Recipe, master: boolean): number[] {
  const etcd = runsEtcd(recipe) ? [...ETCD_PORTS, ETCD_METRICS_PORT] : [];
  return [
    ...[KUBELET_PORT, KUBE_PROXY_PORT],
    ...(recipe.hasOptionalScripts ? [API_PROXY_PORT] : []),
    ...(recipe.hasOptionalScripts || master ? registryPorts(recipe) : []),
    ...(master ? new Set([API_SERVER_PORT, ...etcd, ...CONTROLLER_PORTS, ...peerPorts(recipe)]) : []),
  ];
}

/** The programs needed beside those that every host needs. Snapshots of etcd are taken with curl. */
function programsNeeded({ snapshots, hooks }: Recipe, master: boolean): string[] {
  return master && (snapshots || hooks.some(({ script }) => script.includes("save_etcd_snapshot"))) ? ["curl"] : [];
}

/** The least that an install takes, in bytes by folder. A layer is deleted only after all are unpacked. */
export function roomNeeded(recipe: Recipe, architecture: string, master: boolean): [folder: string, bytes: number][] {
  const own = (recipe.layers[architecture]?.layers ?? []).filter((layer) => master || !layer.registryOnly);
  const layers = [...new Set([...own, ...(master ? registryLayers(recipe, architecture) : [])])];
  const image = layers.reduce((sum, { sizeBytes, unpackedBytes }) => sum + sizeBytes + unpackedBytes, 0);
  const registry = layers.reduce((sum, { registryOnly, unpackedBytes }) => sum + (registryOnly ? unpackedBytes : 0), 0);
  const node: [string, number][] = [
    [recipe.rootfs, image - registry],
    [containerRuntimeOf(recipe).dataFolder, (master ? 1024 : 512) * MIB],
    ["/usr/bin", 128 * MIB],
    ["/opt/slipway-image", 64 * MIB],
    ...["/var/lib/slipway", "/var/lib/kubelet", "/var/log/pods"].map((folder): [string, number] => [folder, 4 * MIB]),
  ];
  const etcd: [string, number][] = runsEtcd(recipe) ? [[etcdDataOf(recipe), 256 * MIB]] : [];
  return master ? [...node, [`${recipe.rootfs}/registry`, registry], ...etcd] : node;
}

const PROBES_AT_ONCE = 32;
const TARGETS_PER_PROBE = 100;

const endpointsOf = (hosts: SeenHost[], ports: number[]): Endpoint[] =>
  hosts.flatMap(({ address }) => ports.map((port) => ({ address, port })));

/** Every new host calls every master, and masters call the new hosts. Workers that have joined are left alone. */
function targetsOf(recipe: Recipe, host: SeenHost, masters: SeenHost[], fresh: Set<SeenHost>): Endpoint[] {
  const called = masters.filter((master) => master !== host && (fresh.has(host) || fresh.has(master)));
  const workers = host === masters[0] ? [...fresh].filter(({ spec }) => !isMaster(spec)) : [];
  // A host whose firewall the plan will open is checked afterwards, in the phase check-ports.
  const staysAsItIs = (target: SeenHost): boolean => managedFirewalls(factsOf(target), recipe).length === 0;
  return [
    ...endpointsOf(called.filter(staysAsItIs), portsCalledOnMaster(recipe, isMaster(host.spec))),
    ...endpointsOf(workers.filter(staysAsItIs), [KUBELET_PORT]),
  ];
}

/** Reads the disks of hosts that will get the image, and the kernel, network and connectivity of new hosts. */
export async function probeHosts(
  { recipe, waivedChecks }: DesiredCluster,
  observer: Observer,
  { joining, staging }: { joining: HostSpec[]; staging: boolean },
): Promise<void> {
  const { hosts } = observer.observed;
  const listed = new Set(addressesOf(joining));
  const answering = [...hosts.values()].filter((host) => factsOf(host)?.missingTools.length === 0);
  const fresh = new Set(answering.filter((host) => listed.has(host.address) && !factsOf(host)?.joined));
  const getsImage = new Set([
    ...fresh,
    ...answering.filter((host) => staging && host.node && factsOf(host)?.imageDigest !== recipe?.imageDigest),
  ]);
  if (!recipe || getsImage.size === 0) return;
  const masters = answering.filter((host) => isMaster(host.spec) && (fresh.has(host) || factsOf(host)?.joined));
  const probe = async (host: SeenHost): Promise<void> => {
    const master = isMaster(host.spec);
    const targets =
      waivedChecks.includes("firewall") || !(fresh.has(host) || masters.includes(host))
        ? []
        : targetsOf(recipe, host, masters, fresh);
    const ask = (request: Partial<ProbeRequest>): Promise<Probe> => {
      const next = { ...request, host: asHost(host), targets: targets.splice(0, TARGETS_PER_PROBE) };
      return observer.ask(probeHost, probeRequestCodec.create(next));
    };
    if (!getsImage.has(host) && fresh.size === 0) return;
    host.probe = await ask({
      folders: getsImage.has(host) ? folderUses(recipe, master).map(({ folder }) => folder) : [],
      modules: fresh.has(host) ? modulesNeeded(recipe) : [],
      programs: fresh.has(host) ? programsNeeded(recipe, master) : [],
      readsNetwork: fresh.size > 0,
    });
    while (targets.length > 0) host.probe.blocked.push(...(await ask({})).blocked);
  };
  const limit = pLimit(PROBES_AT_ONCE);
  // A failed probe is noted and not thrown, so that the other hosts' problems are still reported.
  const tryProbe = (host: SeenHost): Promise<void> =>
    limit(probe, host).catch((error: unknown) => {
      host.probeFailure = toFailure(error).problems[0];
    });
  await Promise.all([...new Set([...getsImage, ...masters])].map(tryProbe));
}
