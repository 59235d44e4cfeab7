import { readText } from "../../../lib/clusterfile/read-text.js";
import { Report } from "../../../lib/clusterfile/report.js";
import type { Problem } from "../../../lib/contracts/types.js";
import { badInput } from "../../../lib/errors.js";
import { show, suggest } from "../../../lib/messages.js";
import { type Dialect, type Instruction, InstructionError, type Kubefile } from "./instruction.js";
import { READERS } from "./read-action.js";

interface Statement {
  line: number;
  keyword: string;
  text: string;
}

const KEYWORDS_OF_0_8: string[] = ["FROM", "COPY", "RUN", "CMD", "ARG"];
const LONGEST_STATEMENT = 100_000;

function statementsOf(text: string): Statement[] {
  const joined: { line: number; text: string }[] = [];
  let continues = false;
  for (const [index, line] of text.split(/\r\n?|\n/).entries()) {
    if (line.trim() === "" || line.trimStart().startsWith("#")) continue;
    const statement = (continues && joined.pop()) || { line: index + 1, text: "" };
    continues = line.trimEnd().endsWith("\\");
    joined.push({ ...statement, text: statement.text + (continues ? line.trimEnd().slice(0, -1) : line) });
  }
  return joined.map(({ line, text: whole }) => {
    const [keyword = ""] = whole.trim().split(/\s/, 1);
    return { line, keyword: keyword.toUpperCase(), text: whole.trim().slice(keyword.length).trim() };
  });
}

/** A file counts as sealer 0.8's if it has only that version's keywords and uses CMD, which later files rarely do. */
function dialectOf(statements: Statement[]): Dialect {
  const keywords = statements.map(({ keyword }) => keyword);
  const isOld = keywords.every((keyword) => KEYWORDS_OF_0_8.includes(keyword)) && keywords.includes("CMD");
  return isOld ? "0.8" : "0.9";
}

/** sealos' Kubefiles share their keywords with sealer 0.8's, but its images have another layout and other labels. */
function signOfSealos(statements: Statement[]): Statement | undefined {
  const find = (keyword: string, pattern: RegExp): Statement | undefined =>
    statements.find((each) => each.keyword === keyword && pattern.test(each.text));
  // sealer 0.8 filled the folder `registry` itself, and needed a base image for an app.
  const isApp = find("FROM", /(^|\s)scratch$/) && (find("CMD", /./) ?? find("ENTRYPOINT", /./));
  return (
    find("LABEL", /\bsealos\.io[./]/) ??
    find("FROM", /(^|[\s/])labring\//) ??
    (isApp && find("COPY", /^(\.\/)?registry\/?\s/))
  );
}

function checkPlace({ keyword }: Statement, earlier: ReadonlySet<string>): void {
  const last = ["LAUNCH", "CMDS"].find((each) => earlier.has(each));
  if (last)
    throw new InstructionError(
      `it comes after ${last}, which must be last`,
      `move it above ${last}; a file can have only one ${last}`,
    );
  if (keyword === "FROM" && earlier.has("FROM"))
    throw new InstructionError("there is a FROM already", "build one image from each file");
  if (!["FROM", "ARG"].includes(keyword) && !earlier.has("FROM")) {
    throw new InstructionError("no FROM comes before it", "start with FROM IMAGE, or FROM scratch");
  }
  if (["LAUNCH", "CMDS"].includes(keyword) && earlier.has("CMD")) {
    throw new InstructionError("it cannot be combined with CMD", "use only one of CMD, CMDS and LAUNCH");
  }
}

function read(statement: Statement, earlier: ReadonlySet<string>, dialect: Dialect, report: Report): Instruction[] {
  const { line, keyword, text } = statement;
  const reader = READERS.get(keyword);
  if (!reader) {
    report.error(line, {
      code: "UNKNOWN_INSTRUCTION",
      message: `${show(keyword)} is not an instruction`,
      next: suggest(keyword, [...READERS.keys()]),
    });
    return [];
  }
  const warn = (message: string, next: string): void =>
    report.warn(line, { code: "DOUBTFUL_INSTRUCTION", message: `${keyword}: ${message}`, next });
  try {
    checkPlace(statement, earlier);
    if (!text) throw new InstructionError("nothing follows it", "complete the line, or remove it");
    if (text.length > LONGEST_STATEMENT || text.includes("\0"))
      throw new InstructionError("it is too long, or not text", "check that it is the right file");
    return [{ ...reader(text, { dialect, warn }), line }];
  } catch (error) {
    if (!(error instanceof InstructionError)) throw error;
    report.error(line, { code: "INVALID_INSTRUCTION", message: `${keyword}: ${error.message}`, next: error.next });
    return [];
  }
}

/** Throws one bad-input error with every problem found. It reads no other file. */
export function parseKubefile(
  file: string,
  content: Uint8Array,
  given?: Dialect,
): { kubefile: Kubefile; warnings: Problem[] } {
  const report = new Report(file);
  const text = readText(content, report);
  const statements = statementsOf(text ?? "");
  const ofSealos = given ? undefined : signOfSealos(statements);
  if (ofSealos) {
    throw badInput({
      code: "OTHER_TOOLS_FILE",
      file,
      line: ofSealos.line,
      message:
        "this is a Kubefile of sealos; run `slipway image create` for Kubernetes, or write the app with APP and LAUNCH",
    });
  }
  const dialect = given ?? dialectOf(statements);
  const earlier = new Set<string>();
  const instructions = statements.flatMap((statement) => {
    const instruction = read(statement, earlier, dialect, report);
    earlier.add(statement.keyword);
    return instruction;
  });
  if (!earlier.has("FROM") && report.problems.length === 0) {
    report.error(1, {
      code: "INVALID_INSTRUCTION",
      message: "the file has no FROM",
      next: "start with FROM IMAGE, or FROM scratch",
    });
  }
  if (report.problems.length > 0) throw badInput(...report.problems);
  return { kubefile: { file, dialect, instructions }, warnings: report.warnings };
}
