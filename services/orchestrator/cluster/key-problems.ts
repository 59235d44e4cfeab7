// What the masters show of Slipway's encryption keys, for planners and for `status`.
import { allKeysOf, KEY_FILE, keysToShare, serialOf, usesKeyFile } from "../../../lib/cluster/master-keys.js";
import type { MasterKeys, Problem } from "../../../lib/contracts/types.js";
import { asError, asWarning } from "../../../lib/errors.js";
import { factsOf, gatewaysOf, healthOf, liveSettingsOf, type Observed, type SeenHost } from "./observed.js";

export interface SeenKeys extends MasterKeys {
  address: string;
}

/** Leaves out the hosts that were not seen, or that lack a master's files. */
export const keysOn = (hosts: SeenHost[]): SeenKeys[] =>
  hosts.flatMap((host) => {
    const keys = factsOf(host)?.keys;
    return keys ? { ...keys, address: host.address } : [];
  });

export const lacksEveryKey = (masters: MasterKeys[]): boolean => serialOf(allKeysOf(masters)[0]) === 0;

/** The faults that no plan repairs. While there is one, no plan touches the keys. */
export function keyObstacles(masters: SeenKeys[], { isEncrypted }: { isEncrypted: boolean }): Problem[] {
  const edited = masters.filter(({ isEdited }) => isEdited);
  if (edited.length > 0) {
    const message = `${KEY_FILE} was edited by hand, so Slipway leaves the encryption keys as they are`;
    const next = "undo the edit, or give the cluster a configuration of your own, as docs/how-to/encryption.md shows";
    return edited.map(({ address: host }) => asWarning({ code: "ENCRYPTION_FILE_EDITED", host, message, next }));
  }
  if (!isEncrypted || masters.length === 0 || !lacksEveryKey(masters)) return [];
  const message = `no master that answers has ${KEY_FILE}, without which an API server cannot start or read any Secret`;
  const next = "put the file back from a backup, as docs/how-to/encryption.md shows, or run `slipway restore`";
  return [asError({ code: "ENCRYPTION_KEY_LOST", message, next })];
}

/** Outside a rollout, only an edit of its manifest keeps an API server from using the keys. */
export const unusedKeys = (masters: SeenKeys[]): Problem[] =>
  masters
    .filter(({ isUnused }) => isUnused)
    .map(({ address: host }) =>
      asError({
        code: "ENCRYPTION_KEYS_DIFFER",
        host,
        message: `this master's API server does not use ${KEY_FILE}, so it cannot read the others' Secrets`,
        next: `run \`slipway repair --hosts ${host}\`, then \`slipway apply -f FILE\``,
      }),
    );

function differingKeys(masters: SeenKeys[]): Problem[] {
  const all = allKeysOf(masters);
  return masters.flatMap((master) => {
    if (master.isUnused || !keysToShare(master, masters)) return [];
    const lacked = all.filter((name) => !master.names.includes(name)).join(", ");
    const message =
      master.names.length > 0 ? `this master lacks the encryption key ${lacked}` : `this master has lost ${KEY_FILE}`;
    const next = "run `slipway apply -f FILE`, which copies the keys from the other masters";
    return asError({ code: "ENCRYPTION_KEYS_DIFFER", host: master.address, message, next });
  });
}

function unfinishedRotation(masters: SeenKeys[]): Problem[] {
  const [newest, ...older] = allKeysOf(masters);
  const waiting = masters.filter(({ awaitsRestart }) => awaitsRestart).map(({ address }) => address);
  const found = (message: string, next: string): Problem[] => [
    asWarning({ code: "KEY_ROTATION_UNFINISHED", message, next }),
  ];
  if (older.length > 0) {
    const others = older.map((name) => (serialOf(name) > 0 ? `under ${name}` : "unencrypted")).join(" or ");
    const message = `the change to the encryption key ${newest} has not finished, so Secrets may still be ${others}`;
    return found(message, "run `slipway security rotate-key`, which finishes it");
  }
  if (waiting.length === 0) return [];
  const message = `the API server on ${waiting.join(", ")} has not restarted since it was given the encryption key`;
  return found(message, "run `slipway apply -f FILE`");
}

export function keyProblems(cluster: string, observed: Observed): Problem[] {
  const { live } = observed;
  const gateways = gatewaysOf(cluster, observed);
  if (!live) {
    // Only a manifest can then show that the cluster needs the file.
    const hasManifest = (host: SeenHost): boolean =>
      !healthOf(host)?.missingFiles.some((path) => path.endsWith("/kube-apiserver.yaml"));
    const isEncrypted = keysOn(gateways.filter(hasManifest)).some(({ isUnused }) => !isUnused);
    return isEncrypted ? keyObstacles(keysOn(gateways), { isEncrypted }) : [];
  }
  if (!usesKeyFile(liveSettingsOf(live)) || live.state?.upgrade) return [];
  const masters = keysOn(gateways.filter(({ node }) => node?.controlPlane));
  const obstacles = keyObstacles(masters, { isEncrypted: true });
  if (obstacles.length > 0) return obstacles;
  const unused = unusedKeys(masters);
  return unused.length > 0 ? unused : [...differingKeys(masters), ...unfinishedRotation(masters)];
}
