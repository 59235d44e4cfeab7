import {
  type Metadata,
  ServerInterceptingCall,
  type ServerInterceptingCallInterface,
  type ServerInterceptor,
  status,
} from "@grpc/grpc-js";
import { publishAudit } from "../../../../lib/bus/audit.js";
import type { Bus } from "../../../../lib/bus/bus.js";
import { AccessScope, NOT_PERMITTED } from "../../../../lib/config/access-scope.js";
import {
  hasProblem,
  logAsWarning,
  messageOf,
  required,
  stackOf,
  toFailure,
  transient,
} from "../../../../lib/errors.js";
import { toStatus } from "../../../../lib/grpc/failure-status.js";
import { CALLER_METADATA, TRUSTED_KEYS_METADATA } from "../../../../lib/grpc/service-definition.js";
import { measure } from "../../../../lib/metrics.js";
import { splitHostPort } from "../../../../lib/network.js";
import { MemoryQuota, TOO_MANY_CALLS } from "../../../../lib/service/memory-quota.js";
import type { ServiceContext } from "../../../../lib/service/service-context.js";
import { Lanes } from "../../../../lib/waiting.js";
import { type Caller, isAuditedRefusal } from "../../engine/caller.js";
import type { CallHooks } from "../add-service.js";
import type { Authenticator, Verdict } from "./authenticator.js";
import { requireRole, roleFor } from "./roles.js";

// A caller who has been removed must not keep following a stream.
const RECHECK_EVERY_MS = 10_000;
// These limits are per caller. A request is buffered whole before its size is known, so few are read at once.
const REQUESTS_READ_AT_ONCE = 4;
const UPLOADS_AT_ONCE = 16;

/** Only the home's owner can open its socket, so the name that such a caller gives is trusted. */
function owner(metadata: Metadata): Verdict {
  const name = metadata.get(CALLER_METADATA)[0]?.toString().replace(/\p{C}/gu, "").slice(0, 200);
  return { caller: { name: name || "owner", role: "administer", accessScope: new AccessScope({}), requestSpace: "" } };
}

interface AdmittedCall {
  caller: Caller;
  method: string;
  audit: CallAudit;
}

/** Admits or rejects each call before any of its request is read, and audits the rejections. */
export class Guard implements CallHooks {
  private readonly admitted = new WeakMap<Metadata, AdmittedCall>();
  private readonly rate: RateLimit;
  private readonly heldBytes = new Map<string, number>();
  private readonly requests = new Lanes(REQUESTS_READ_AT_ONCE);
  private readonly uploads = new Lanes(UPLOADS_AT_ONCE);
  // All unauthenticated callers share this limit, since a full store would stop every operation.
  private readonly unauthenticatedAudits = new RateLimit(1 / 10, 1_000);

  /** Without an authenticator, the guard serves a socket that only its owner can open. */
  constructor(
    private readonly context: ServiceContext,
    private readonly authenticator: Authenticator | undefined,
    private readonly isEmbedded = false,
  ) {
    this.rate = new RateLimit(context.settings.apiRate);
  }

  callOf(metadata: Metadata): AdmittedCall {
    return required(this.admitted.get(metadata), "the caller");
  }

  received(metadata: Metadata, bytes: number): void {
    this.callOf(metadata).caller.memoryQuota?.charge(bytes);
  }

  ended(metadata: Metadata): void {
    this.callOf(metadata).caller.memoryQuota?.release();
  }

  succeeded(metadata: Metadata, response: unknown): Promise<void> {
    return this.callOf(metadata).audit.succeeded(response);
  }

  async failed(metadata: Metadata, error: unknown): Promise<void> {
    const { caller, method, audit } = this.callOf(metadata);
    // Only the handler can find that a request is outside the caller's access scope.
    if (hasProblem(error, NOT_PERMITTED)) await this.audit(caller.name, method, error);
    else await audit.failed(error).catch(logAsWarning("a refusal was not audited", { caller: caller.name, method }));
  }

  readonly intercept: ServerInterceptor = ({ path, requestStream, responseStream }, call) => {
    // Health checks and reflection reveal nothing that is not in the published package.
    if (!path.startsWith("/slipway.")) return new ServerInterceptingCall(call);
    const method = path.slice(1);
    let timer: NodeJS.Timeout | undefined;
    const count = (code: status): void => measure({ of: "call", method, code: status[code] });
    const isUpload = requestStream && !responseStream;
    let endTurn = (): void => undefined;
    const turnEnded = new Promise<void>((resolve) => {
      endTurn = resolve;
    });
    let isOver = false;
    const end = (): void => {
      clearInterval(timer);
      isOver = true;
      endTurn();
    };
    /** While a call waits in the queue, flow control keeps its request at the client. */
    const passInTurn = (metadata: Metadata, pass: (metadata: Metadata) => void): Promise<void> =>
      (isUpload ? this.uploads : this.requests).run(this.callOf(metadata).caller.name, () => {
        if (!isOver) pass(metadata);
        return turnEnded;
      });
    const reject = (error: unknown): void => {
      end();
      const refusal = toStatus(error);
      count(refusal.code);
      call.sendStatus(refusal);
    };
    return new ServerInterceptingCall(call, {
      start: (next) =>
        next({
          onReceiveMetadata: (metadata, pass) => {
            if (this.authenticator)
              timer = setInterval(() => this.admit(call, metadata, method).catch(reject), RECHECK_EVERY_MS).unref();
            this.admit(call, metadata, method).then(() => passInTurn(metadata, pass), reject);
          },
          onReceiveMessage: (message, pass) => {
            if (!isUpload) endTurn();
            pass(message);
          },
          // grpc-js calls this at the end of every call, and not only for a cancelled one.
          onCancel: end,
        }),
      sendStatus(outcome, next): void {
        end();
        count(outcome.code);
        next(outcome);
      },
    });
  };

  private async admit(call: ServerInterceptingCallInterface, metadata: Metadata, method: string): Promise<void> {
    const { authenticator, admitted, rate } = this;
    const [, token] = /^Bearer (.+)$/i.exec(String(metadata.get("authorization")[0] ?? "")) ?? [];
    const verdict =
      authenticator?.identify({ token, certificate: call.getAuthContext().sslPeerCertificate }) ?? owner(metadata);
    const name =
      "caller" in verdict ? verdict.caller.name : (verdict.name ?? `unknown (${splitHostPort(call.getPeer()).host})`);
    const pace = authenticator && !admitted.has(metadata) ? rate.take(name) : "allowed";
    try {
      if (pace !== "allowed") {
        const message = `more than ${rate.perSecond} calls a second have come from ${name}`;
        throw transient({ code: TOO_MANY_CALLS, message, next: "wait, and call less often" });
      }
      if (!("caller" in verdict)) throw verdict.refusal;
      requireRole(verdict.caller, roleFor(method), `call ${method}`);
      if (!admitted.has(metadata))
        admitted.set(metadata, {
          caller: {
            ...verdict.caller,
            memoryQuota: new MemoryQuota(name, this.heldBytes, this.isEmbedded),
            callerKeys: metadata.get(TRUSTED_KEYS_METADATA)[0]?.toString(),
          },
          method,
          audit: new CallAudit(this.context.bus, name, method),
        });
    } catch (error) {
      const isAudited =
        pace !== "refused" && ("caller" in verdict || this.unauthenticatedAudits.take("") === "allowed");
      if (isAudited) await this.audit(name, method, error);
      throw error;
    }
  }

  private audit(caller: string, method: string, error: unknown): Promise<void> {
    const { bus, log } = this.context;
    const fields = { caller, method, problems: toFailure(error).problems, outcome: "refused" };
    return publishAudit(bus, "refused", fields).catch((cause: unknown) =>
      log.error({ ...fields, stack: stackOf(cause) }, `a refusal was not audited: ${messageOf(cause)}`),
    );
  }
}

const BURST_SECONDS = 5;
const KEYS_AT_MOST = 10_000;

/** Keeps one token bucket for each key. */
class RateLimit {
  private readonly buckets = new Map<string, { tokens: number; at: number; isRefused: boolean }>();

  constructor(
    readonly perSecond: number,
    private readonly burst: number = perSecond * BURST_SECONDS,
  ) {}

  /** Returns `first-refused` once for each run of refusals, so that only that one is audited. */
  take(key: string): "allowed" | "first-refused" | "refused" {
    const [most, now] = [this.burst, performance.now()];
    const { tokens: left = most, at = now, isRefused = false } = this.buckets.get(key) ?? {};
    const tokens = Math.min(most, left + ((now - at) / 1000) * this.perSecond);
    if (this.buckets.size > KEYS_AT_MOST) this.buckets.clear();
    this.buckets.set(key, { tokens: tokens < 1 ? tokens : tokens - 1, at: now, isRefused: tokens < 1 });
    if (tokens >= 1) return "allowed";
    return isRefused ? "refused" : "first-refused";
  }
}

// Any other call counts as changing, so a new one is audited unless its name says that it only reads.
const ONLY_READS: RegExp = /^(Get(?!Kubeconfig$)|List|Check|Watch|Read|Plan$|SaveImage$)/;

/** Ensures that a changing call leaves an audit event, whether or not its handler publishes one. */
class CallAudit {
  /** The call's handler publishes through this bus, so that its own audit events are noticed. */
  readonly bus: Bus;
  private readonly workflow: string;
  private isDue: boolean;

  /** `method` is a full name, such as slipway.v1.ClusterService/Apply. */
  constructor(
    bus: Bus,
    private readonly caller: string,
    method: string,
  ) {
    const name = method.slice(method.indexOf("/") + 1);
    this.workflow = name.replace(/(?<=.)[A-Z]/g, "-$&").toLowerCase();
    this.isDue = !ONLY_READS.test(name);
    this.bus = { ...bus, onAudit: () => (this.isDue = false) };
  }

  /** A call that returns an operation needs no event here, since the operation's journal publishes its own. */
  async succeeded(response: unknown): Promise<void> {
    const { bus, caller, workflow } = this;
    const hasOperation = typeof response === "object" && response !== null && "operation" in response;
    if (this.isDue && !hasOperation) await publishAudit(bus, "called", { caller, workflow, outcome: "succeeded" });
  }

  async failed(error: unknown): Promise<void> {
    const { bus, caller, workflow } = this;
    if (!this.isDue || isAuditedRefusal(error)) return;
    await publishAudit(bus, "refused", { caller, workflow, problems: toFailure(error).problems, outcome: "refused" });
  }
}
