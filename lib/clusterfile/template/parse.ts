import { functions, type TemplateFunction } from "./functions.js";
import type { Action, Piece, Reference, Token } from "./scan.js";
import { TemplateError } from "./values.js";

export type Expression =
  | { kind: "literal"; value: string | number | boolean }
  | Reference
  | { kind: "call"; callee: TemplateFunction; first: Expression; others: Expression[] };

function wordOf(token: Token | undefined): string | undefined {
  return token?.kind === "word" ? token.name : undefined;
}

function takePipeline(rest: Token[], line: number): Expression {
  let expression = takeCommand(rest, line, []);
  while (rest[0]?.kind === "|") {
    rest.shift();
    expression = takeCommand(rest, line, [expression]);
  }
  return expression;
}

/** What is piped into a command becomes its last argument. */
function takeCommand(rest: Token[], line: number, piped: Expression[]): Expression {
  const name = wordOf(rest[0]);
  const callee = functions.get(name ?? "");
  if (callee) rest.shift();
  const operands: Expression[] = [];
  while (rest[0] && rest[0].kind !== "|" && rest[0].kind !== ")") operands.push(takeOperand(rest, line));
  const [first, ...others] = [...operands, ...piped];
  if (callee) {
    const count = operands.length + piped.length;
    const [key] = others;
    const indexesField = name === "index" && count === 2 && first?.kind === "field";
    if (indexesField && key?.kind === "literal" && typeof key.value === "string")
      return { ...first, names: [...first.names, key.value] };
    if (first && count >= callee.least && count <= callee.most) return { kind: "call", callee, first, others };
    const wanted = callee.least === callee.most ? callee.least : `at least ${callee.least}`;
    throw new TemplateError(line, `${name} is given the wrong number of arguments`, `give it ${wanted}`);
  }
  if (!first || operands.length === 0) throw new TemplateError(line, "a value is missing", "write a key such as .Name");
  if (others.length > 0)
    throw new TemplateError(
      line,
      "arguments are given to something that is not a function",
      "start with a function's name",
    );
  return first;
}

function takeOperand(rest: Token[], line: number): Expression {
  const token = rest.shift();
  if (token?.kind === "literal" || token?.kind === "field") return token;
  if (token?.kind !== "word") {
    if (token?.kind !== "(")
      throw new TemplateError(line, `${token?.kind} is out of place`, "set a variable as in {{ $name := .Key }}");
    const inner = takePipeline(rest, line);
    if (rest.shift()?.kind !== ")") throw new TemplateError(line, "a ( is not closed", "add the )");
    return inner;
  }
  const { name } = token;
  if (name === "true" || name === "false") return { kind: "literal", value: name === "true" };
  if (functions.has(name))
    throw new TemplateError(line, `${name} is used as an argument`, "put the call in parentheses");
  throw new TemplateError(
    line,
    `${name} is not supported`,
    `use if, with, range, ${[...functions.keys()].join(", ")}; a key starts with a dot`,
  );
}

const BLOCKS = ["if", "with", "range"] as const;

/** A value, and the variables that it is put in. */
export interface Pipeline {
  value: Expression;
  variables: string[];
  /** The variables are declared with `:=`, not assigned with `=`. */
  declares: boolean;
  line: number;
}

export interface Branch extends Pipeline {
  /** `with` and `range` also set the dot of their body. */
  keyword: (typeof BLOCKS)[number];
  body: Statement[];
}

export interface Choice {
  kind: "choice";
  branches: Branch[];
  otherwise?: Statement[];
}

export type Statement = { kind: "text"; text: string } | ({ kind: "pipeline" } & Pipeline) | Choice;

// Both limits keep the recursion of parsing and rendering from overflowing the stack.
const maxBlockDepth = 100;
const maxActionTokens = 500;

const blockOf = (token: Token | undefined): Branch["keyword"] | undefined =>
  BLOCKS.find((word) => word === wordOf(token));

/** Parses the whole template, so that an error is found even in a branch that is not taken. */
export function parse(pieces: Piece[]): Statement[] {
  const root: Statement[] = [];
  const open: { choice: Choice; outer: Statement[]; line: number }[] = [];
  let body = root;
  for (const piece of pieces) {
    if (typeof piece === "string") {
      body.push({ kind: "text", text: piece });
      continue;
    }
    const { tokens, line } = piece;
    if (tokens.length > maxActionTokens) throw new TemplateError(line, "this action is too long", "split it up");
    const keyword = wordOf(tokens[0]);
    if (blockOf(tokens[0])) {
      const choice: Choice = { kind: "choice", branches: [] };
      body.push(choice);
      open.push({ choice, outer: body, line });
      if (open.length > maxBlockDepth) throw new TemplateError(line, "blocks are nested too deeply", "flatten them");
      body = addBranch(choice, piece);
    } else if (keyword === "else") {
      const choice = open.at(-1)?.choice;
      if (!choice || choice.otherwise) throw new TemplateError(line, "this else has no block of its own", "remove it");
      body = addBranch(choice, { tokens: tokens.slice(1), line });
    } else if (keyword === "end") {
      const block = open.pop();
      if (!block || tokens.length > 1)
        throw new TemplateError(
          line,
          "this end has arguments, or closes nothing",
          "write one {{ end }} for each if, with and range",
        );
      body = block.outer;
    } else {
      body.push({ kind: "pipeline", ...parsePipeline(piece, 1) });
    }
  }
  const unclosed = open.at(-1);
  if (unclosed) throw new TemplateError(unclosed.line, "this block is not closed", "add {{ end }}");
  return root;
}

/** An action without tokens is the final `else`. Returns the body that the next statements belong to. */
function addBranch(choice: Choice, { tokens, line }: Action): Statement[] {
  const body: Statement[] = [];
  const keyword = blockOf(tokens[0]);
  if (tokens.length === 0) choice.otherwise = body;
  else if (keyword)
    choice.branches.push({
      keyword,
      body,
      ...parsePipeline({ tokens: tokens.slice(1), line }, keyword === "range" ? 2 : 1),
    });
  else throw new TemplateError(line, "only if or with may follow else", "write {{ else }} or {{ else if ... }}");
  return body;
}

function parsePipeline({ tokens, line }: Action, mostVariables: number): Pipeline {
  const split = tokens.findIndex(({ kind }) => kind === ":=" || kind === "=");
  const targets = tokens.slice(0, Math.max(split, 0)).filter(({ kind }) => kind !== ",");
  const variables = targets.flatMap((token) =>
    token.kind === "field" && token.variable && token.names.length === 0 ? token.variable : [],
  );
  const areVariables = variables.length === targets.length && variables.length > 0;
  if (split >= 0 && (!areVariables || variables.length > mostVariables)) {
    throw new TemplateError(line, "this does not set a variable", "write {{ $name := .Key }}");
  }
  const rest = tokens.slice(split + 1);
  const value = takePipeline(rest, line);
  if (rest.length > 0) throw new TemplateError(line, "a ) closes nothing", "remove it");
  return { value, variables, declares: tokens[split]?.kind === ":=", line };
}
