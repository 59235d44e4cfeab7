import { clusterSpecCodec, hostAccessCodec, planCodec } from "../../../../lib/contracts/codecs.js";
import type * as v1 from "../../../../lib/contracts/types.js";
import { badInput } from "../../../../lib/errors.js";
import type { ServiceContext } from "../../../../lib/service/service-context.js";
import { readOverride } from "../../cluster/added-hosts.js";
import { addressesOf } from "../../cluster/observed.js";
import { Observer } from "../../cluster/observer.js";
import { findRecord } from "../../cluster/read-target.js";
import { isNarrowed, selectHosts } from "../../cluster/select-hosts.js";
import { withRecordedLogins } from "../../engine/cluster-record.js";
import { Journal } from "../../engine/journal/journal.js";

function replaced(old: v1.Login, override: Partial<v1.Login>): v1.Login {
  const isNewSecret = Boolean(override.password || override.privateKey);
  const dropped = isNewSecret && { password: "", keyPath: "", privateKey: "", keyPassphrase: "", otherKeys: [] };
  const login = { ...old, ...dropped, ...override };
  const { user, privateKey, keyPassphrase, strictHostKeys, knownHosts } = login;
  const key = { privateKey, keyPassphrase };
  const otherKeys = old.bastions[0]?.otherKeys ?? old.otherKeys;
  const asNew = (hop: v1.Login): v1.Login => ({
    ...{ ...hop, user: hop.user || user, port: hop.port || 22 },
    ...{ ...key, otherKeys, strictHostKeys, knownHosts },
  });
  // A bastion that used the hosts' key gets their new key too.
  const following = (hop: v1.Login): v1.Login =>
    override.privateKey && !hop.password && hop.privateKey === old.privateKey ? { ...hop, ...key } : hop;
  return { ...login, bastions: override.bastions?.map(asNew) ?? old.bastions.map(following) };
}

/** Throws if a host rejects the login, or if no host answers. Returns the problems of the unreachable hosts. */
async function tryOn(context: ServiceContext, spec: v1.ClusterSpec, hosts: v1.HostSpec[]): Promise<v1.Problem[]> {
  const observer = new Observer(context, { ...spec, hosts });
  await observer.addKnownHosts();
  await observer.lookAt(() => true);
  const seen = [...observer.observed.hosts.values()];
  const refusals = seen.flatMap(({ observation }) => observation?.error ?? []);
  const unreachable = seen.flatMap(({ observation }) => observation?.unreachable ?? []);
  if (refusals.length === 0 && unreachable.length < seen.length) return unreachable;
  const next = "correct it, or choose the hosts that have it with --hosts";
  throw badInput(...refusals, ...unreachable, {
    code: "LOGIN_NOT_SET",
    message: "the login on record was not changed",
    next,
  });
}

/** Gives an operation that can still be resumed a plan with the new logins, so that nothing needs the old ones. */
async function revisePlan(context: ServiceContext, operation: string): Promise<void> {
  const journal = await Journal.load(context, operation);
  if (!journal || journal.progress.ending?.state === "OPERATION_STATE_SUCCEEDED") return;
  const plan = await withRecordedLogins(context, journal);
  const reference = await context.vault.put(plan.pool, planCodec, plan);
  await context.records.revisedPlans.put(operation, { reference, expiresAt: "" });
}

/** The caller must hold the cluster's lease. */
export async function setLogin(
  context: ServiceContext,
  cluster: string,
  request: v1.SetLoginRequest,
): Promise<v1.SetLoginResponse> {
  const { records, vault } = context;
  const override = readOverride(request.ssh);
  if (Object.keys(override).length === 0)
    throw badInput({ code: "EMPTY_REQUEST", message: "no login is given", next: "give --pk, --passwd-file or --user" });
  const record = await findRecord(context, cluster);
  const spec = await vault.get(clusterSpecCodec, record.specRef);
  const isForAll = !isNarrowed(request.hosts);
  const overridden = (login: v1.Login | undefined): v1.Login | undefined => login && replaced(login, override);
  const chosen = (isForAll ? spec.hosts : selectHosts(spec.hosts, request.hosts)).map((host) => ({
    ...host,
    ssh: overridden(host.ssh),
  }));
  const warnings = await tryOn(context, spec, chosen);

  const byAddress = new Map(chosen.map((host) => [host.address, host]));
  const hosts = spec.hosts.map((host) => byAddress.get(host.address) ?? host);
  const shared = isForAll && { ssh: overridden(spec.ssh), sshAsWritten: overridden(spec.sshAsWritten) };
  // The removed hosts include those that were rolled back, which a resumed operation tries again.
  const removedAccess = { ...record.removedAccess };
  for (const [address, reference] of Object.entries(isForAll ? removedAccess : {}).filter(([, each]) => each)) {
    const access = await vault.get(hostAccessCodec, reference);
    removedAccess[address] = await vault.put(record.pool, hostAccessCodec, { ...access, ssh: overridden(access.ssh) });
  }
  const specRef = await vault.put(record.pool, clusterSpecCodec, { ...spec, ...shared, hosts });
  await records.clusters.put(record.name, { ...record, specRef, removedAccess, loginsReplaced: true });
  await revisePlan(context, record.lastOperation);
  return { addresses: addressesOf(chosen), warnings };
}
