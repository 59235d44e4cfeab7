import pLimit from "p-limit";
import { isMaster } from "../../../lib/cluster/node-settings.js";
import type { ClusterSpec, HostObservation, HostSpec } from "../../../lib/contracts/types.js";
import { type ProblemFields, refused, type SlipwayError } from "../../../lib/errors.js";
import { observeHost } from "../../../lib/service/calls.js";
import { callService } from "../../../lib/service/link-calls.js";
import type { ServiceContext } from "../../../lib/service/service-context.js";
import { withAccess } from "./observer.js";

const LOGINS_AT_ONCE = 64;

/** The cluster on record under the name that a file gives. */
export interface RecordedCluster {
  /** Empty in a record that was written before ids were recorded. */
  clusterId: string;
  hosts: HostSpec[];
  removedHosts: string[];
}

interface Visit extends HostObservation {
  host: HostSpec;
  /** The id in the host's ownership marker, if the marker names this cluster. */
  clusterId: string | undefined;
}

const isMarked = ({ clusterId }: Visit): boolean => clusterId !== undefined;

/** Nothing is known of such a machine. A changed host key does show that another machine has the address. */
const isUnseen = ({ facts, error }: Visit): boolean => !facts && !error?.code.startsWith("HOST_KEY_");

/** Two sites may use the same private addresses, so a host's SSH address is part of its identity. */
const placeOf = ({ address, ssh }: HostSpec): string => `${address} ${ssh?.address || address}`;

/** Logs in to the masters, then to the other hosts, and stops as soon as one visit is `decisive`. */
async function visitUntil(
  context: ServiceContext,
  spec: ClusterSpec,
  hosts: HostSpec[],
  decisive: (visit: Visit) => boolean,
): Promise<Visit[]> {
  const visits: Visit[] = [];
  const login = pLimit(LOGINS_AT_ONCE);
  const visit = async (host: HostSpec): Promise<void> => {
    const logIn = async (): Promise<HostObservation> =>
      callService(context, spec.agentPool, observeHost, await withAccess(context, spec, host));
    const observation = await (context.loginGate?.(host, logIn) ?? logIn());
    const owner = observation.facts?.owner;
    visits.push({ ...observation, host, clusterId: owner?.cluster === spec.name ? owner.clusterId : undefined });
  };
  for (const group of [hosts.filter(isMaster), hosts.filter((host) => !isMaster(host))]) {
    // A dead host takes seconds to time out, and one host that answers is enough.
    await new Promise<unknown>((done, reject) => {
      const visiting = group.map((host) => login(visit, host).then(() => visits.some(decisive) && done(undefined)));
      Promise.all(visiting).then(done, reject);
    }).finally(() => login.clearQueue());
    if (visits.some(decisive)) break;
  }
  return [...visits];
}

function wrongTarget(name: string, file: string, member: HostSpec, listed: Visit[]): SlipwayError {
  const isOfAnother = listed.some(isMarked);
  return refused(
    {
      code: "NO_HOST_IN_COMMON",
      file,
      message:
        `the cluster ${name} is on ${member.address}, and none of the given hosts belongs to it` +
        (isOfAnother ? "; they belong to another cluster of the same name" : ""),
      next:
        "for another cluster, choose another name; for this one, list one of its hosts; " +
        `to drop its record, run \`slipway forget --cluster ${name}\``,
    },
    ...listed.flatMap(({ error }) => error ?? []),
  );
}

/**
 * Throws unless the hosts in `spec`, which a file or flags gave, identify the cluster on record under that name. Many
 * clusters are called my-cluster, so the name alone must never give a request the recorded hosts and logins. A host is
 * judged by its ownership marker, since its address can change or pass to another machine.
 */
export async function checkTarget(
  context: ServiceContext,
  spec: ClusterSpec,
  recorded: RecordedCluster,
  file: string,
): Promise<void> {
  const listedPlaces = new Set(spec.hosts.map(placeOf));
  const unlisted = recorded.hosts.filter((host) => !listedPlaces.has(placeOf(host)));
  // The record adds no host to the request, so the request can reach only hosts that it names.
  if (unlisted.length === 0) return;

  const hasRecordedMark = ({ clusterId }: Visit): boolean => clusterId === recorded.clusterId;
  // A host that was removed while it was down still has its ownership marker.
  const candidates = spec.hosts.filter(({ address }) => !recorded.removedHosts.includes(address));
  const listed = await visitUntil(context, spec, candidates, recorded.clusterId ? hasRecordedMark : isMarked);
  if (listed.some(hasRecordedMark)) return;
  const listedIds = new Set(listed.filter(isMarked).map(({ clusterId }) => clusterId));

  // A host that is down or refuses the login can be judged only by its recorded address.
  const recordedPlaces = new Set(recorded.hosts.map(placeOf));
  if (listedIds.size === 0 && listed.some((visit) => isUnseen(visit) && recordedPlaces.has(placeOf(visit.host))))
    return;

  const others = await visitUntil(context, spec, unlisted, isMarked);
  const member = others.find(isMarked);
  if (member && listedIds.has(member.clusterId)) return;
  // With no marker to go by, a recorded host that refuses the file's login shows that the cluster exists. A host that
  // is down counts only if the file lists another cluster of the same name, which would replace the record.
  const isEvidence = (visit: Visit): boolean =>
    isUnseen(visit) && (listedIds.size === 0 ? visit.error !== undefined : recorded.clusterId !== "");
  const witness = member ?? others.find(isEvidence);
  if (witness) throw wrongTarget(spec.name, file, witness.host, listed);
}

export const clusterReplaced = (name: string, host: string): ProblemFields => ({
  code: "CLUSTER_REPLACED",
  host,
  message: `this host now belongs to another cluster named ${name} than the one on record`,
  next: `give that cluster's Clusterfile with -f, or run \`slipway forget --cluster ${name}\``,
});

/** Checks a request that gives only a name. Throws if the recorded hosts now belong to another cluster of that name. */
export async function checkRecordedTarget(context: ServiceContext, spec: ClusterSpec, id: string): Promise<void> {
  if (!id) return;
  const visits = await visitUntil(context, spec, spec.hosts.filter(isMaster), ({ clusterId }) => clusterId === id);
  const stranger = visits.find(isMarked);
  if (stranger && !visits.some(({ clusterId }) => clusterId === id))
    throw refused(clusterReplaced(spec.name, stranger.host.address));
}
