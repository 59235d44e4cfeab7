import { randomBytes } from "node:crypto";
import { checkDeadlines } from "../../../lib/config/deadlines.js";
import type { PlanRequest } from "../../../lib/contracts/types.js";
import { digestOf, sha256 } from "../../../lib/digest.js";
import { badInput } from "../../../lib/errors.js";
import type { Keyring } from "../../../lib/secrets/keyring.js";
import type { Caller } from "./caller.js";

const ID_CHARACTERS = 16;

type Body = NonNullable<PlanRequest[keyof PlanRequest]>;

/** A request that starts an operation, with the fields that all workflows share. */
export class ChangeRequest {
  /** The id follows from the request's id, so that a repeated call finds its operation. */
  readonly operationId: string;
  readonly expectedPlan: string;
  readonly keepFailedHosts: boolean;
  readonly cluster: string;
  /** Deadlines are not part of the request's digest, so the same request with more time resumes its operation. */
  readonly deadlines: Record<string, number>;
  private readonly asked: unknown;
  private bodyDigest: string | undefined;

  constructor(
    readonly message: PlanRequest,
    readonly caller: Caller,
  ) {
    const [kind, body] = (Object.entries(message).find(([, value]) => value) as [string, Body] | undefined) ?? [];
    const { requestId = "", planDigest = "", deadlines = {}, ...asked } = body ?? {};
    this.operationId = sha256(requestId ? caller.requestSpace + requestId : randomBytes(32)).slice(0, ID_CHARACTERS);
    this.expectedPlan = planDigest;
    this.deadlines = deadlines;
    this.cluster = body?.cluster ?? "";
    this.keepFailedHosts = body !== undefined && "onFailure" in body && body.onFailure === "ON_FAILURE_KEEP";
    this.asked = [kind, asked];
  }

  /** The digest is computed on first use, since most refused requests never need it. */
  private get content(): string {
    this.bodyDigest ??= digestOf(this.asked);
    return this.bodyDigest;
  }

  /** Throws if the deadlines or the expected digest are malformed. */
  check(): void {
    checkDeadlines(this.deadlines);
    if (/^(sha256:[0-9a-f]{64})?$/.test(this.expectedPlan)) return;
    const next = "give the whole digest that `slipway plan` prints, from sha256: on";
    throw badInput({ code: "INVALID_DIGEST", message: `${this.expectedPlan} is not a plan's digest`, next });
  }

  /** Tries each of the pool's keys, since a rotation may be under way. */
  hasDigest(keyring: Keyring, pool: string, digest: string): boolean {
    return keyring.signatures(pool, "request", this.content).includes(digest);
  }

  /** The digest is keyed, since a request holds passwords. */
  digest(keyring: Keyring, pool: string): string {
    return keyring.sign(pool, "request", this.content);
  }
}
