import { Report } from "../clusterfile/report.js";
import type { Problem } from "../contracts/types.js";
import { type ProblemFields, problem } from "../errors/slipway-error.js";

/** Everything wrong with a Clusterfile and its image, each once, though every architecture reports it. */
export class Findings {
  readonly #problems = new Map<string, Problem>();
  readonly #warnings = new Map<string, Problem>();

  get problems(): Problem[] {
    return [...this.#problems.values()];
  }

  get warnings(): Problem[] {
    return [...this.#warnings.values()];
  }

  error(fields: ProblemFields): void {
    this.#problems.set(JSON.stringify(fields), problem(fields));
  }

  warn(fields: ProblemFields): void {
    this.#warnings.set(JSON.stringify(fields), problem(fields));
  }

  include({ problems, warnings }: { problems: Problem[]; warnings: Problem[] }): void {
    for (const found of problems) this.error(found);
    for (const found of warnings) this.warn(found);
  }

  /** Runs one of the Clusterfile's readers on another text. Undefined if it found a problem. */
  read<T>(file: string, reader: (report: Report) => T): T | undefined {
    const report = new Report(file);
    const result = reader(report);
    this.include(report);
    return report.problems.length > 0 ? undefined : result;
  }
}

/** How problems name a file of the image, which must not pass for one on the user's disk. */
export function inImage(path: string): string {
  return `image:${path}`;
}
