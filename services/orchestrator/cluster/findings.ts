import type { Problem } from "../../../lib/contracts/types.js";
import { badInput, failed, type ProblemFields, problem, refused } from "../../../lib/errors.js";
import { waivedForKubeadm } from "../../../lib/hosts/preflight.js";
import type { DesiredCluster } from "./desired-cluster.js";

/** Collects everything that is wrong with a request, so that it is reported at once. */
export class Findings {
  readonly warnings: Problem[];
  private readonly input: Problem[];
  private readonly waived: ReadonlySet<string>;
  private readonly refusals: Problem[] = [];
  private readonly failures: Problem[] = [];

  constructor(private readonly desired: DesiredCluster) {
    this.waived = new Set([...desired.waivedChecks, ...waivedForKubeadm(desired.recipe?.kubeadmDocuments ?? {})]);
    this.input = [...desired.problems];
    this.warnings = [...desired.warnings];
  }

  badInput(fields: ProblemFields): void {
    this.input.push(this.located(fields));
  }

  refuse(fields: ProblemFields): void {
    this.refusals.push(this.located(fields));
  }

  cannotObserve(fields: ProblemFields): void {
    this.failures.push(this.located(fields));
  }

  /** Reports a host that answers, but that Slipway cannot work on. */
  cannotLogIn(fields: ProblemFields): void {
    if (fields.code.startsWith("HOST_KEY_")) this.refuse(fields);
    else this.badInput(fields);
  }

  /** Reports a failed preflight check, which is only a warning if the check is waived. */
  unfit(fields: ProblemFields): void {
    if (this.waived.has(fields.check ?? ""))
      this.warnings.push(this.located({ ...fields, message: `${fields.message} (waived)` }));
    else if (fields.check === "leftovers") this.refuse(fields);
    else this.badInput(fields);
  }

  warn(fields: ProblemFields): void {
    this.warnings.push(this.located(fields));
  }

  get errors(): Problem[] {
    return [...this.input, ...this.refusals, ...this.failures];
  }

  throwIfAny(): void {
    const all = this.errors;
    if (this.input.length > 0) throw badInput(...all);
    if (this.refusals.length > 0) throw refused(...all);
    if (this.failures.length > 0) throw failed(...all);
  }

  private located(fields: ProblemFields): Problem {
    const line = this.desired.hostLines.get(fields.host ?? "");
    return problem(line ? { ...fields, file: this.desired.file, line } : fields);
  }
}
