import { randomBytes } from "node:crypto";
import type { PlanRequest } from "../../../lib/contracts/types.js";
import { digestOf, sha256 } from "../../../lib/digest/digest-of.js";
import type { Keyring } from "../../../lib/secrets/keyring.js";

const ID_CHARACTERS = 16;

/** What the changing calls have in common. */
export class ChangeRequest {
  /** Follows from the request's id, so that a repeated call finds its operation. */
  readonly operationId: string;
  readonly expectedPlan: string;
  readonly keepFailedHosts: boolean;
  readonly cluster: string;
  /** They are not part of the wish, so the same request with more time resumes its operation. */
  readonly deadlines: Record<string, number>;
  private readonly content: string;

  constructor(readonly message: PlanRequest) {
    const { apply, scaleUp, scaleDown, deleteCluster } = message;
    const body = apply ?? scaleUp ?? scaleDown ?? deleteCluster;
    const { requestId = "", planDigest = "", deadlines = {}, ...wish } = body ?? {};
    this.operationId = sha256(requestId || randomBytes(32)).slice(0, ID_CHARACTERS);
    this.expectedPlan = planDigest;
    this.deadlines = deadlines;
    this.cluster = body?.cluster ?? "";
    this.keepFailedHosts = (apply ?? scaleUp)?.onFailure === "ON_FAILURE_KEEP";
    this.content = digestOf([[apply, scaleUp, scaleDown, deleteCluster].indexOf(body), wish]);
  }

  /** Keyed, since a request holds passwords. */
  digest(keyring: Keyring, pool: string): string {
    return keyring.sign(pool, "request", this.content);
  }
}
