import { checkLength, type Env, isTrue, lookUp, requireSet, type Value } from "./functions.js";
import { type Choice, type Expression, parse, type Statement } from "./parse.js";
import { scan } from "./scan.js";
import { TemplateError } from "./template-error.js";

interface Scope {
  root: Env;
  dot: Value;
}

/** Renders the part of Go's text/template that suits a flat env of strings. Throws a TemplateError for the rest. */
export function renderTemplate(source: string, env: Readonly<Record<string, string>>): string {
  const root = new Map(Object.entries(env));
  return render(parse(scan(source)), { root, dot: root });
}

function render(statements: Statement[], scope: Scope): string {
  let output = "";
  for (const statement of statements) {
    if (statement.kind === "text") {
      output += statement.text;
    } else if (statement.kind === "choice") {
      output += choose(statement, scope);
      checkLength(output.length, statement.branches[0]?.line ?? 1);
    } else {
      output += print(evaluate(statement.value, scope, statement.line), statement.line);
      checkLength(output.length, statement.line);
    }
  }
  return output;
}

function choose({ branches, otherwise = [] }: Choice, scope: Scope): string {
  for (const { keyword, condition, line, body } of branches) {
    const value = evaluate(condition, scope, line);
    if (isTrue(value)) return render(body, keyword === "with" ? { ...scope, dot: value } : scope);
  }
  return render(otherwise, scope);
}

function evaluate(expression: Expression, scope: Scope, line: number): Value {
  switch (expression.kind) {
    case "literal":
      return expression.value;
    case "field":
      return expression.names.reduce<Value>(
        (value, name) => lookUp(value, name, line),
        expression.fromRoot ? scope.root : scope.dot,
      );
    case "call": {
      const others = expression.others.map((other) => () => evaluate(other, scope, line));
      return expression.callee.call(evaluate(expression.first, scope, line), others, line);
    }
  }
}

function print(value: Value, line: number): string {
  const set = requireSet(value, line);
  if (typeof set === "object")
    throw new TemplateError(line, "printing the whole env is not supported", "name one key, as in .Name");
  return String(set);
}
