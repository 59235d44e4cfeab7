import { publishAudit } from "../../../../lib/bus/audit.js";
import type { Bus } from "../../../../lib/bus/bus.js";
import { toFailure } from "../../../../lib/errors.js";
import { isAuditedRefusal } from "../../engine/caller.js";

// Any other call counts as changing, so a new one is audited unless its name says that it only reads.
const ONLY_READS: RegExp = /^(Get(?!Kubeconfig$)|List|Check|Watch|Read|Plan$|SaveImage$)/;

/** Sees to it that a changing call leaves an audit event, whether or not its handler publishes one. */
export class CallAudit {
  /** For the call's handler, so that its own events are noticed. */
  readonly bus: Bus;
  private readonly workflow: string;
  private isDue: boolean;

  /** `method` is as slipway.v1.ClusterService/Apply. */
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

  /** An operation's events come from its journal. */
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
