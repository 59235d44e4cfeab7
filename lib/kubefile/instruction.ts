export type Pairs = [name: string, value: string][];

export type Action =
  | { kind: "from"; image: string; architecture: string }
  | { kind: "copy"; sources: string[]; target: string; unpacks: boolean; mode: number | undefined }
  | { kind: "run"; command: string }
  | { kind: "arg" | "env" | "label"; pairs: Pairs }
  | { kind: "app"; name: string; sources: string[]; labelPrefix: string }
  | { kind: "app-env"; name: string; pairs: Pairs }
  | { kind: "app-commands"; name: string; commands: string[] }
  | { kind: "launch"; names: string[] }
  /** `CMD` adds to what the base launches, and `CMDS` replaces that. */
  | { kind: "cmd" | "cmds"; commands: string[] };

export type Instruction = Action & { line: number };

export type Dialect = "0.8" | "0.9";

export interface Kubefile {
  file: string;
  dialect: Dialect;
  instructions: Instruction[];
}

/** What is wrong with one instruction, and what to do about it. */
export class InstructionError extends Error {
  constructor(
    message: string,
    readonly next: string,
  ) {
    super(message);
  }
}
