import type { ClusterSpec, Login } from "../../../lib/contracts/types.js";
import { digestOf } from "../../../lib/digest.js";

type Part = (login: Login) => Partial<Login>;

const PARTS: Part[] = [
  ({ user, password, privateKey, keyPassphrase, sudoPassword }) => ({
    user,
    password,
    privateKey,
    keyPassphrase,
    sudoPassword,
  }),
  ({ port }) => ({ port }),
  ({ bastions }) => ({ bastions }),
];

/**
 * The login of a host on record that the file no longer lists. Where the host had the cluster's, it follows what the
 * file now says anew. What the SSH configuration says of other hosts has no bearing on it.
 */
export function followedLogin(own: Login, earlier: ClusterSpec, current: ClusterSpec): Login {
  const digestAt = (part: Part, login: Login | undefined): string => digestOf(login ? part(login) : {});
  const isWritten = (part: Part): boolean =>
    Object.values(current.sshAsWritten ? part(current.sshAsWritten) : {}).some((value) =>
      Array.isArray(value) ? value.length > 0 : value,
    );
  const changed = PARTS.filter(
    (part) =>
      isWritten(part) &&
      digestAt(part, current.sshAsWritten) !== digestAt(part, earlier.sshAsWritten) &&
      digestAt(part, own) === digestAt(part, earlier.ssh),
  );
  return Object.assign({ ...own }, ...changed.map((part) => current.ssh && part(current.ssh)));
}
