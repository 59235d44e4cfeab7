import type { PeerCertificate } from "node:tls";
import { ANY_CERTIFICATE, type Grant, readGrants } from "../../../../lib/config/access-file.js";
import { AccessScope } from "../../../../lib/config/access-scope.js";
import { sha256 } from "../../../../lib/digest.js";
import { logFailure, refused, type SlipwayError } from "../../../../lib/errors.js";
import { stampOf } from "../../../../lib/files.js";
import { UNAUTHENTICATED } from "../../../../lib/grpc/failure-status.js";
import type { Logger } from "../../../../lib/logger.js";
import type { Caller } from "../../engine/caller.js";

interface Credentials {
  token: string | undefined;
  /** Set only if TLS has verified it against the configured certificate authority. */
  certificate: PeerCertificate | undefined;
}

/** A refusal has the caller's name if the credentials are known, but have expired. */
export type Verdict = { caller: Caller } | { refusal: SlipwayError; name?: string };

function refusal(message: string, name?: string): Verdict {
  const next = "set SLIPWAY_TOKEN, or a client certificate, from `slipway access add`";
  return { name, refusal: refused({ code: UNAUTHENTICATED, message, next }) };
}

/** Identifies callers by the access file, which it reads again whenever the file changes. */
export class Authenticator {
  private grants: Grant[];
  private stamp: string | undefined;

  constructor(
    private readonly file: string,
    log: Logger,
  ) {
    this.stamp = stampOf(file);
    this.grants = readGrants(file);
    if (this.grants.length === 0)
      log.warn(`nobody may call over the network until \`slipway access add\` has written ${file}`);
  }

  identify({ token, certificate }: Credentials): Verdict {
    if (!token && !certificate) return refusal("the call has no token, and no valid client certificate");
    const digest = token && sha256(token);
    const isPresented = (grant: Grant): boolean =>
      token
        ? grant.tokenSha256 === digest
        : grant.name === certificate?.subject?.CN &&
          [ANY_CERTIFICATE, certificate.fingerprint256].includes(grant.certificate ?? "");
    const grant = this.current().find(isPresented);
    if (!grant) return refusal(`the ${token ? "token" : "client certificate"} is not known here`);
    const { name, role, expires } = grant;
    // A connection may outlast the certificate that it was made with.
    const ends = [expires, token ? undefined : certificate?.valid_to];
    if (ends.some((time) => time && Date.parse(time) <= Date.now()))
      return refusal(`the credentials of ${name} have expired`, name);
    return { caller: { name, role, accessScope: new AccessScope(grant), requestSpace: `${name} ` } };
  }

  /** A damaged access file admits nobody, since the edit may have been meant to remove a caller. */
  private current(): Grant[] {
    try {
      const stamp = stampOf(this.file);
      if (stamp !== this.stamp) [this.grants, this.stamp] = [readGrants(this.file), stamp];
    } catch (error) {
      // Without a stamp, each call reads the file again. The error may be its folder's, and end with no edit.
      [this.grants, this.stamp] = [[], undefined];
      logFailure(error, { level: "error", what: "nobody is let in" });
    }
    return this.grants;
  }
}
