import { type Branch, type Choice, type Expression, type Pipeline, parse, type Statement } from "./parse.js";
import { scan } from "./scan.js";
import { checkLength, type Env, isTrue, lookUp, Missing, TemplateError, textOf, type Value } from "./values.js";

const MAX_REPEATED_STATEMENTS = 1_000_000;

interface Scope {
  dot: Value;
  variables: Map<string, Value>;
  outer: Scope | undefined;
  /** All scopes of one rendering share this counter. */
  budget: { statements: number };
}

/** Renders the part of Go's text/template that suits a flat env of strings. Throws a TemplateError for the rest. */
export function renderTemplate(source: string, env: Env | Readonly<Record<string, string>>): string {
  const root: Env = env instanceof Map ? env : new Map(Object.entries(env));
  const pieces = scan(source);
  const budget = { statements: pieces.length + MAX_REPEATED_STATEMENTS };
  return render(parse(pieces), { dot: root, variables: new Map([["$", root]]), outer: undefined, budget });
}

const within = (outer: Scope, dot: Value = outer.dot): Scope => ({ ...outer, dot, variables: new Map(), outer });

function render(statements: Statement[], scope: Scope): string {
  let output = "";
  scope.budget.statements -= statements.length;
  for (const statement of statements) {
    if (statement.kind === "text") {
      output += statement.text;
    } else if (statement.kind === "choice") {
      output += choose(statement, within(scope));
      checkLength(output.length, statement.branches[0]?.line ?? 1);
    } else {
      const value = evaluate(statement.value, scope, statement.line);
      assign(statement, [value], scope);
      if (statement.variables.length === 0) output += textOf(value, statement.line);
      checkLength(output.length, statement.line);
    }
  }
  return output;
}

function choose({ branches, otherwise = [] }: Choice, scope: Scope): string {
  for (const branch of branches) {
    const value = evaluate(branch.value, scope, branch.line);
    if (branch.keyword !== "range") assign(branch, [value], scope);
    if (!isTrue(value)) continue;
    if (branch.keyword === "range") return repeat(branch, value, scope);
    return render(branch.body, within(scope, branch.keyword === "with" ? value : scope.dot));
  }
  return render(otherwise, scope);
}

function repeat(branch: Branch, over: Value, scope: Scope): string {
  const { line, body, variables } = branch;
  if (typeof over !== "object" || over instanceof Missing) {
    throw new TemplateError(
      line,
      "range is given one value, not a list",
      "an env value is text, even with `;` in it; only the env itself can be ranged over",
    );
  }
  let output = "";
  for (const [key, value] of [...over].sort(([a], [b]) => (a < b ? -1 : 1))) {
    if (--scope.budget.statements < 0) throw new TemplateError(line, "range repeats too much", "nest fewer of them");
    const inner = within(scope, value);
    assign(branch, variables.length > 1 ? [key, value] : [value], inner);
    output += render(body, inner);
    checkLength(output.length, line);
  }
  return output;
}

function holderOf(variable: string, scope: Scope | undefined, line: number): Map<string, Value> {
  if (!scope)
    throw new TemplateError(line, `the variable ${variable} is not set`, `set it first, with {{ ${variable} := ... }}`);
  return scope.variables.has(variable) ? scope.variables : holderOf(variable, scope.outer, line);
}

function assign({ variables, declares, line }: Pipeline, values: Value[], scope: Scope): void {
  for (const [index, variable] of variables.entries()) {
    (declares ? scope.variables : holderOf(variable, scope, line)).set(variable, values[index] ?? "");
  }
}

function evaluate(expression: Expression, scope: Scope, line: number): Value {
  switch (expression.kind) {
    case "literal":
      return expression.value;
    case "field": {
      const { variable, names } = expression;
      const start = variable ? (holderOf(variable, scope, line).get(variable) ?? "") : scope.dot;
      return names.reduce<Value>((value, name) => lookUp(value, name, line), start);
    }
    case "call": {
      const others = expression.others.map((other) => () => evaluate(other, scope, line));
      return expression.callee.call(evaluate(expression.first, scope, line), others, line);
    }
  }
}
