import { X509Certificate } from "node:crypto";
import type { OidcBinding, OidcSettings } from "../contracts/types.js";
import { show, suggest } from "../messages.js";
import { isNamespaceName, isRoleName } from "../names.js";
import type { Field } from "./field.js";
import { type LocalSource, readPath } from "./local-source.js";

const INVALID = "INVALID_OIDC";
const USUAL_PREFIX = "oidc:";
const ISSUER_ADVICE = "write the provider's issuer exactly as its tokens do, such as https://login.example.com/staff";

/** Kubernetes, kubeadm and Slipway give rights to users and groups whose names begin like this. */
const RESERVED_PREFIXES: string[] = ["system:", "kubeadm:", "slipway:", "kubernetes-", "kube-"];
const ALGORITHMS: string[] = ["RS", "ES", "PS"].flatMap((kind) => [256, 384, 512].map((bits) => `${kind}${bits}`));

/** Reads a text that becomes an argument in a pod's manifest, where the kubelet expands `$(NAME)` and `$$`. */
function readArgument(field: Field): string {
  const text = field.text();
  if (!/\p{C}|\$[($]|^\s|\s$/u.test(text) && text.length <= 1024) return text;
  const what = "is too long, or holds `$(`, `$$`, an invisible character or a space at either end";
  field.error(INVALID, what, "correct it: the API server would not get it as it is written");
  return "";
}

function readIssuer(field: Field): string {
  field.requiredText(ISSUER_ADVICE);
  const issuer = field.scalar ? readArgument(field) : "";
  if (!issuer || (/^https:\/\/[^\s/@?#\\]+(\/[^\s?#\\]*)?$/.test(issuer) && URL.canParse(issuer))) {
    if (!issuer.includes("/.well-known/")) return issuer;
    field.error(INVALID, "is the address of the discovery document", "leave out the part from /.well-known on");
  } else {
    // The text is not quoted, since it may hold a password.
    field.error(INVALID, "is not an https URL without a login, a query or a fragment", ISSUER_ADVICE);
  }
  return "";
}

/** With a prefix that leaves a reserved name possible, the provider could make anyone a member of system:masters. */
function readPrefix(field: Field): string {
  if (!field.given) return USUAL_PREFIX;
  const prefix = readArgument(field);
  if (prefix !== field.scalar) return USUAL_PREFIX;
  // For the API server, `-` means no prefix.
  const start = prefix === "-" ? "" : prefix;
  const reserved = RESERVED_PREFIXES.find((each) => each.startsWith(start) || start.startsWith(each));
  if (!reserved) return prefix;
  const what = `would let the provider issue names that begin with ${show(reserved)}, which have rights already`;
  field.error(INVALID, what, `write a prefix of your own, or leave the field out to get ${show(USUAL_PREFIX)}`);
  return USUAL_PREFIX;
}

function readRequiredClaim(field: Field): string {
  const claim = readArgument(field);
  if (claim && !/^[^=\s]+=\S/.test(claim))
    field.error(INVALID, `cannot be ${show(claim)}`, "write NAME=VALUE, such as hd=example.com");
  return claim;
}

function readAlgorithm(field: Field): string {
  const name = field.text();
  if (!ALGORITHMS.includes(name))
    field.error(INVALID, `${show(name)} is not an algorithm that the API server accepts`, suggest(name, ALGORITHMS));
  return name;
}

/** Returns the certificates alone, so that a key in the same file goes no further. */
export function readIssuerCa(text: Field, file: Field, local: LocalSource | undefined): string {
  if (text.given && file.given) file.error("DUPLICATE_KEY", `says the same as ${text.path}`, "keep one of them");
  const [field, path] = [file.given ? file : text, readPath(file)];
  if (!field.given || (file.given && !local)) return "";
  const pem = file.given ? local?.file(path) : text.text();
  if (pem === undefined) {
    file.error("FILE_UNREADABLE", `${show(path)} cannot be read`, "check the path and its permissions");
    return "";
  }
  try {
    const blocks = pem.match(/-----BEGIN CERTIFICATE-----[^-]*(-----END CERTIFICATE-----)?/g) ?? [pem];
    return blocks.map((block) => new X509Certificate(block).toString()).join("");
  } catch {
    const next = "give the CA's PEM text in a block after `ca: |`, or its path as `caFile`";
    field.error("INVALID_CERTIFICATE", "is not a certificate", next);
    return "";
  }
}

function readBinding(item: Field): OidcBinding {
  const fields = item.section(["group", "user", "role", "namespace"], { strict: true });
  const [group, user, namespace] = [fields.group.text(), fields.user.text(), fields.namespace.text()];
  const role = fields.role.requiredText("name a ClusterRole, such as view, edit, admin or cluster-admin");
  if (Boolean(group) === Boolean(user) || /\p{Cc}/u.test(group + user))
    item.error(INVALID, "must name one group or one user", "give either `group` or `user`, as the provider spells it");
  if (role && !isRoleName(role))
    fields.role.error(INVALID, `${show(role)} is not the name of a ClusterRole`, "see `kubectl get clusterroles`");
  // A namespace that was left empty, as by a template, must not pass for the whole cluster.
  const isLimited = item.node?.kind === "map" && item.entries().some(([key]) => /^namespace$/i.test(key));
  if (isLimited && !isNamespaceName(namespace))
    fields.namespace.error(INVALID, `${show(namespace)} is not a namespace`, "name one, or remove the field");
  return { group, user, role, namespace };
}

/** Reads `spec.api.oidc`. */
export function readOidc(field: Field, local: LocalSource | undefined): OidcSettings | undefined {
  const names = [
    ...(["issuer", "clientId", "ca", "caFile", "requiredClaim", "signingAlgorithms", "bindings"] as const),
    ...(["usernameClaim", "usernamePrefix", "groupsClaim", "groupsPrefix"] as const),
  ];
  // A mistyped key is an error, since it could let in more people than were meant.
  const fields = field.section(names, { strict: true });
  if (!field.given) return undefined;
  fields.clientId.requiredText("write the id under which the provider knows this cluster");
  return {
    issuer: readIssuer(fields.issuer),
    clientId: fields.clientId.scalar ? readArgument(fields.clientId) : "",
    usernameClaim: readArgument(fields.usernameClaim) || "sub",
    usernamePrefix: readPrefix(fields.usernamePrefix),
    groupsClaim: readArgument(fields.groupsClaim) || "groups",
    groupsPrefix: readPrefix(fields.groupsPrefix),
    requiredClaim: readRequiredClaim(fields.requiredClaim),
    signingAlgorithms: fields.signingAlgorithms.list().map(readAlgorithm),
    ca: readIssuerCa(fields.ca, fields.caFile, local),
    bindings: fields.bindings.list().map(readBinding),
  };
}
