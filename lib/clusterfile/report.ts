import type { Problem } from "../contracts/types.js";
import { type ProblemFields, problem } from "../errors.js";
import { scrubProblems } from "../secrets/scrub.js";
import { maxReported } from "./limits.js";

export type Finding = Pick<Problem, "code" | "message" | "next">;

/** Collects everything that is wrong with one file, so that its author can fix it in one go. */
export class Report {
  readonly #problems: Problem[] = [];
  readonly #warnings: Problem[] = [];
  readonly #mistakes: Problem[] = [];

  /** The values of spec.secrets, which a message about a field must not quote. */
  declaredSecrets: string[] = [];

  /** Base files continue the numbering of lines, so that one number says both which file and which line. */
  readonly #bases: { file: string; offset: number }[] = [];

  constructor(readonly file: string) {}

  /** Gives the lines above `offset` to a base file. Each call's offset must be higher than the last. */
  addBase(file: string, offset: number): void {
    this.#bases.push({ file, offset });
  }

  /** Returns the file that a line is in, and its number there. */
  placeOf(line: number): Pick<Problem, "file" | "line"> {
    const { file = this.file, offset = 0 } = this.#bases.findLast((base) => base.offset < line) ?? {};
    return { file, line: line - offset };
  }

  get problems(): Problem[] {
    return this.#inFileOrder(this.#problems, "problems");
  }

  /** The warnings include the mistakes. */
  get warnings(): Problem[] {
    return [...this.#inFileOrder(this.#warnings, "warnings"), ...this.mistakes].sort((a, b) => a.line - b.line);
  }

  get mistakes(): Problem[] {
    return this.#inFileOrder(this.#mistakes, "mistakes");
  }

  error(line: number, finding: Finding): void {
    this.#add(this.#problems, line, finding);
  }

  warn(line: number, finding: Finding): void {
    this.#add(this.#warnings, line, finding);
  }

  /**
   * Reports something that is certainly wrong, but leaves the file readable. A cluster may have been installed from
   * such a file, so this is a warning until `refusingMistakes` makes it an error.
   */
  mistake(line: number, finding: Finding): void {
    this.#add(this.#mistakes, line, finding);
  }

  #add(list: Problem[], line: number, finding: Finding): void {
    if (list.length > maxReported) return;
    const found = problem({ ...finding, ...this.placeOf(line) });
    const declared = this.declaredSecrets;
    list.push(...(declared.length > 0 ? scrubProblems([found], { declared, inferred: [] }) : [found]));
  }

  #inFileOrder(list: Problem[], noun: string): Problem[] {
    const sorted = list.slice(0, maxReported).sort((a, b) => a.line - b.line);
    const first = list[maxReported];
    if (!first) return sorted;
    const message = `there are more than ${maxReported} ${noun}; the rest are left out`;
    return [...sorted, { ...first, code: "REPORT_CUT_SHORT", message, next: "fix those above and run again" }];
  }
}

/** Turns the mistakes of a file from warnings into problems, for a command that would act on the file's settings. */
export function refusingMistakes<File extends Pick<Report, "problems" | "warnings" | "mistakes">>(file: File): File {
  const keyOf = ({ file, line, message }: Problem): string => `${file} ${line} ${message}`;
  const refused = new Set(file.mistakes.map(keyOf));
  return {
    ...file,
    problems: [...file.problems, ...file.mistakes].sort((a, b) => a.line - b.line),
    warnings: file.warnings.filter((warning) => !refused.has(keyOf(warning))),
  };
}

/** Collects the problems of a Clusterfile and its image. Every architecture reports them, so duplicates are dropped. */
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

  /** Runs one of the Clusterfile's readers on another text, and returns undefined if the reader found a problem. */
  read<T>(file: string, reader: (report: Report) => T): T | undefined {
    const report = new Report(file);
    const result = reader(report);
    this.include(report);
    return report.problems.length > 0 ? undefined : result;
  }
}

/** Names a file of the image in a problem, so that it is not mistaken for a file on the user's disk. */
export function inImage(path: string): string {
  return `image:${path}`;
}
