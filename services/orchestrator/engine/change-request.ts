import { randomBytes } from "node:crypto";
import { checkDeadlines } from "../../../lib/config/deadlines.js";
import type { PlanRequest } from "../../../lib/contracts/types.js";
import { digestOf, sha256 } from "../../../lib/digest.js";
import { badInput } from "../../../lib/errors.js";
import type { Keyring } from "../../../lib/secrets/keyring.js";
import type { Caller } from "./caller.js";

const ID_CHARACTERS = 16;

type Body = NonNullable<PlanRequest[keyof PlanRequest]>;

/** What the changing calls have in common. */
export class ChangeRequest {
  /** Follows from the request's id, so that a repeated call finds its operation. */
  readonly operationId: string;
  readonly expectedPlan: string;
  readonly keepFailedHosts: boolean;
  readonly cluster: string;
  /** They are not part of the wish, so the same request with more time resumes its operation. */
  readonly deadlines: Record<string, number>;
  private readonly wish: unknown;
  private wishDigest: string | undefined;

  constructor(
    readonly message: PlanRequest,
    readonly caller: Caller,
  ) {
    const [kind, body] = (Object.entries(message).find(([, value]) => value) as [string, Body] | undefined) ?? [];
    const { requestId = "", planDigest = "", deadlines = {}, ...wish } = body ?? {};
    this.operationId = sha256(requestId ? caller.requestSpace + requestId : randomBytes(32)).slice(0, ID_CHARACTERS);
    this.expectedPlan = planDigest;
    this.deadlines = deadlines;
    this.cluster = body?.cluster ?? "";
    this.keepFailedHosts = body !== undefined && "onFailure" in body && body.onFailure === "ON_FAILURE_KEEP";
    this.wish = [kind, wish];
  }

  /** Made when it is first needed, which for a request that is refused is usually never. */
  private get content(): string {
    this.wishDigest ??= digestOf(this.wish);
    return this.wishDigest;
  }

  /** Throws if the terms of the request are malformed. */
  check(): void {
    checkDeadlines(this.deadlines);
    if (/^(sha256:[0-9a-f]{64})?$/.test(this.expectedPlan)) return;
    const next = "give the whole digest that `slipway plan` prints, from sha256: on";
    throw badInput({ code: "INVALID_DIGEST", message: `${this.expectedPlan} is not a plan's digest`, next });
  }

  /** Under any of the pool's keys, since they may be in mid-rotation. */
  hasDigest(keyring: Keyring, pool: string, digest: string): boolean {
    return keyring.signatures(pool, "request", this.content).includes(digest);
  }

  /** Keyed, since a request holds passwords. */
  digest(keyring: Keyring, pool: string): string {
    return keyring.sign(pool, "request", this.content);
  }
}
