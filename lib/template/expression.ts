import { functions, type TemplateFunction } from "./functions.js";
import type { Reference, Token } from "./scan.js";
import { TemplateError } from "./template-error.js";

export type Expression =
  | { kind: "literal"; value: string | number | boolean }
  | Reference
  | { kind: "call"; callee: TemplateFunction; first: Expression; others: Expression[] };

export function wordOf(token: Token | undefined): string | undefined {
  return token?.kind === "word" ? token.name : undefined;
}

export function parseExpression(tokens: Token[], line: number): Expression {
  const rest = [...tokens];
  const expression = takePipeline(rest, line);
  if (rest.length > 0) throw new TemplateError(line, "a ) closes nothing", "remove it");
  return expression;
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
    if (
      name === "index" &&
      count === 2 &&
      first?.kind === "field" &&
      key?.kind === "literal" &&
      typeof key.value === "string"
    )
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
