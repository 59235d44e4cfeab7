import { readEnv } from "./env.js";
import { Field } from "./field.js";
import { maxExpandedWeight } from "./limits.js";
import { Report } from "./report.js";
import { renderTemplate } from "./template/render-template.js";
import { TemplateError } from "./template/values.js";
import { readYaml, type YamlStream } from "./yaml/read-yaml.js";
import { mapScalars, scalarNode, type YamlNode, type YamlScalar } from "./yaml/tree.js";

const ACTION = /\{\{([^{}\n]*)\}\}/g;
// These are Unicode noncharacters, which YAML treats as ordinary letters.
const [OPEN, CLOSE] = ["\uFDD0", "\uFDD1"];

const textAt = (node: YamlNode, ...path: string[]): string =>
  path.reduce((field, name) => field.peek(name), new Field(new Report(""), "", node, 0)).scalar ?? "";

const isCluster = (document: YamlNode): boolean => textAt(document, "kind").toLowerCase() === "cluster";

/** A Config whose path ends in .tmpl is rendered later, for each host. */
const staysAsItIs = (document: YamlNode): boolean =>
  isCluster(document) || textAt(document, "spec", "path").endsWith(".tmpl");

function actionsIn(node: YamlNode): string[] {
  if (node.kind === "scalar") return node.text.match(ACTION) ?? [];
  return (
    node.kind === "list" ? node.items : [...node.entries.values()].flatMap(({ key, value }) => [key, value])
  ).flatMap(actionsIn);
}

/** Returns the env to render with, if the Cluster is of sealer 0.8 or older and the file uses one of its entries. */
function envToRender(cluster: YamlNode | undefined, actions: string[]): Map<string, string> | undefined {
  if (!cluster || !/^(sealer\.cloud|(sealer|zlink)\.aliyun\.com)\//.test(textAt(cluster, "apiVersion")))
    return undefined;
  const env = readEnv(new Field(new Report(""), "", cluster, 0).peek("spec").peek("env"));
  const keys = actions.flatMap((action) => [...action.matchAll(/\.(\w+)/g)].map(([, key = ""]) => key));
  return keys.some((key) => Object.hasOwn(env, key)) ? new Map(Object.entries(env)) : undefined;
}

/**
 * sealer 0.8 rendered a Clusterfile with its own env. Here each value is rendered by itself after the YAML is read,
 * so that no env value can change the file's structure.
 */
export function readTemplatedYaml(text: string, report: Report): YamlStream {
  if (text.search(ACTION) < 0 || text.includes(OPEN) || text.includes(CLOSE)) return readYaml(text, report);
  const masked = text.replace(ACTION, `${OPEN}$1${CLOSE}`);
  const unmask = (scalar: YamlScalar): YamlScalar =>
    scalarNode(scalar.text.replaceAll(OPEN, "{{").replaceAll(CLOSE, "}}"), scalar.plain, scalar.line);
  const maskedReport = new Report(report.file);
  const stream = readYaml(masked, maskedReport);
  const documents = stream.documents.map((document) => mapScalars(document, unmask));
  const env = envToRender(documents.find(isCluster), documents.filter((each) => !staysAsItIs(each)).flatMap(actionsIn));
  if (!env) return readYaml(text, report);
  for (const problem of maskedReport.problems) report.error(problem.line, problem);

  let weightLeft = maxExpandedWeight;
  const render = (scalar: YamlScalar): YamlScalar => {
    if (!scalar.text.includes("{{") || weightLeft < 0) return scalar;
    try {
      const rendered = renderTemplate(scalar.text, env);
      weightLeft -= rendered.length;
      if (weightLeft < 0)
        throw new TemplateError(1, "the rendered file is too large", "use its env entries less often");
      return scalarNode(rendered, scalar.plain, scalar.line);
    } catch (error) {
      if (!(error instanceof TemplateError)) throw error;
      const line = scalar.line + (scalar.text.includes("\n") ? error.line : 0);
      report.error(line, { code: "INVALID_TEMPLATE", message: error.message, next: error.next });
      // The braces are removed, or the value would also be reported as a template that was not rendered.
      return scalarNode(scalar.text.replaceAll("{{", "  "), scalar.plain, scalar.line);
    }
  };
  return { ...stream, documents: documents.map((each) => (staysAsItIs(each) ? each : mapScalars(each, render))) };
}
