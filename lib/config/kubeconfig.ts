import { parse } from "yaml";
import { type Document, isDocument, mapAt } from "../cluster/kubeadm-settings.js";
import { hasMoreTokensThan } from "../clusterfile/yaml/read-yaml.js";
import { badInput, type SlipwayError } from "../errors.js";

const KEPT = {
  cluster: ["server", "certificate-authority-data", "insecure-skip-tls-verify", "tls-server-name"],
  user: ["token", "username", "password", "client-certificate-data", "client-key-data"],
};
const FILES: string[] = ["certificate-authority", "client-certificate", "client-key", "tokenFile"];
// The first two run a program. Ignoring the others would send calls by another route or as another user.
const UNSUPPORTED: string[] = ["exec", "auth-provider", "proxy-url", "as"];

const TOKEN_ADVICE: string = [
  "in a copy of it, log in as a ServiceAccount that has the rights:",
  '`kubectl config set-credentials slipway --token "$(kubectl create token ACCOUNT -n NAMESPACE --duration 8h)"`,',
  "then `kubectl config set-context --current --user slipway`",
].join(" ");

// This allows a hundred contexts, and is parsed too quickly to delay other callers.
const TOKENS_ON_A_SERVER = 15_000;

const unusable = (what: string, next: string): SlipwayError =>
  badInput({ code: "INVALID_KUBECONFIG", message: `the kubeconfig ${what}`, next });

function readDocument(text: string): Document {
  try {
    const document: unknown = parse(text);
    if (isDocument(document) && Array.isArray(document.clusters)) return document;
  } catch {
    // The parser's own message could quote a key.
  }
  throw unusable(
    "is not one: it is not YAML, or lists no clusters",
    "check the path, or see `kubectl --kubeconfig FILE config view`",
  );
}

function entryOf(config: Document, kind: string, name: unknown): Document {
  const entries = config[`${kind}s`];
  const entry = Array.isArray(entries) && entries.find((each) => isDocument(each) && each.name === name);
  if (entry) return mapAt(entry, kind);
  throw unusable(`has no current ${kind}`, "choose one with `kubectl --kubeconfig FILE config use-context`");
}

/**
 * Returns only the current context, with its credentials inline. Only a client passes `readFile`: a server never opens
 * a path that a request names.
 */
export function selfContained(text: string, readFile?: (path: string) => string): { name: string; text: string } {
  if (!readFile && hasMoreTokensThan(TOKENS_ON_A_SERVER, text))
    throw unusable("is too long", "send only its current context, from `kubectl config view --flatten --minify`");
  const config = readDocument(text);
  const context = entryOf(config, "context", config["current-context"]);
  const inlined = (kind: keyof typeof KEPT): Document => {
    const fields = { ...entryOf(config, kind, context[kind]) };
    const unsupported = UNSUPPORTED.find((key) => fields[key]);
    if (unsupported) {
      const next = ["exec", "auth-provider"].includes(unsupported) ? TOKEN_ADVICE : "use one without it";
      throw unusable(`has \`${unsupported}\`, which is not supported`, next);
    }
    for (const key of FILES.filter((each) => fields[each])) {
      if (!readFile)
        throw unusable(
          `names a file in \`${key}\``,
          "inline it with `kubectl --kubeconfig FILE config view --flatten --minify`",
        );
      const content = readFile(String(fields[key]));
      if (key === "tokenFile") fields.token = content.trim();
      else fields[`${key}-data`] ||= Buffer.from(content).toString("base64");
    }
    return Object.fromEntries(Object.entries(fields).filter(([key]) => KEPT[kind].includes(key)));
  };
  const [name, cluster] = [String(context.cluster), inlined("cluster")];
  if (!/^https:\/\/./.test(String(cluster.server))) throw unusable("names no https server", "correct its `server`");
  const own = {
    ...{ apiVersion: "v1", kind: "Config", "current-context": "own" },
    contexts: [{ name: "own", context: { cluster: name, user: "own" } }],
    clusters: [{ name, cluster }],
    users: [{ name: "own", user: inlined("user") }],
  };
  return { name, text: JSON.stringify(own) };
}
