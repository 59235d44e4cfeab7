import type { Change, Difference, Impact, PlanSummary } from "../../../../lib/contracts/types.js";
import { type Child, h } from "../dom.js";
import { capitalised, counted, grouped, inAddressOrder } from "../format.js";
import { card, code, facts, muted, table } from "./layout.js";
import { problemList } from "./problems.js";
import { status } from "./status.js";

const HOSTS_NAMED = 4;
/** A reviewer must see every host that loses something. */
const DESTRUCTIVE: RegExp = /^(remove|delete|abandon|drop)/;
const SIGNS: Record<string, string> = { added: "+", changed: "~", removed: "−" };
const LINE_KINDS: Record<string, string> = { "+": "added", "-": "removed", "@": "hunk" };

function hostList(addresses: string[], namesAll = false): Child {
  const hosts = [...new Set(addresses.filter(Boolean))].sort(inAddressOrder);
  if (namesAll || hosts.length <= HOSTS_NAMED) return hosts.join(", ");
  return h("details", {}, h("summary", {}, counted(hosts.length, "host")), hosts.join(", "));
}

export function changeTable(changes: Partial<Change>[]): Child {
  const groups = [...grouped(changes, ({ action, detail }) => `${action} ${detail}`)].map(([key, same]) => {
    const { action = "", detail } = same[0] ?? {};
    return { key, action, detail, hosts: same.map(({ host = "" }) => host), isLoss: DESTRUCTIVE.test(action) };
  });
  return table("Changes", groups, ({ key }) => key, {
    Action: ({ action, isLoss }) => (isLoss ? status("warn", action) : action),
    Hosts: ({ hosts, isLoss }) => hostList(hosts, isLoss) || muted("The whole cluster"),
    Detail: ({ detail }) => detail,
  });
}

function diffLines({ kind, diff, oldValue, newValue, omission, subject }: Difference): string[] {
  if (diff) return diff.replace(/\n$/, "").split("\n");
  if (omission) return newValue ? [`+${newValue}`] : [];
  // An app's object is only named.
  if (subject.startsWith("app ")) return [];
  return [
    ...(kind === "added" ? [] : [`-${oldValue || '""'}`]),
    ...(kind === "removed" ? [] : [`+${newValue || '""'}`]),
  ];
}

function differenceBlock(difference: Difference): Child {
  const { kind, subject, hosts, effect, omission } = difference;
  const lines = diffLines(difference).map((line) => h("span", { class: LINE_KINDS[line.charAt(0)] }, line, "\n"));
  return h(
    "li",
    {},
    h(
      "div",
      { class: "subject" },
      h("span", { class: `sign ${kind}` }, `${SIGNS[kind] ?? "~"} ${kind}`),
      code(subject),
      h("div", { class: "muted" }, hostList(hosts)),
      effect !== "" && h("span", { class: "effect" }, effect),
    ),
    lines.length > 0 && h("pre", { class: "diff" }, lines),
    omission !== "" && h("p", { class: "muted" }, `Not shown: ${omission}.`),
  );
}

function impactFacts({ disturbances, apiOutage }: Impact, { changes, steps }: PlanSummary): Child {
  const has = (action: string): boolean => changes.some((each) => each.action === action);
  const usualApi = has("install") ? "Starts with this install" : status("good", "Stays available");
  const entries = disturbances.map(({ what, hosts }): [string, Child] => [capitalised(what), hostList(hosts)]);
  if (entries.length === 0) entries.push(["Disturbed", status("good", "No node is drained or restarted")]);
  if (has("unplanned")) entries.push(["Not planned", status("warn", "Some edits, which may disturb more than this")]);
  return facts([
    ["Kubernetes API", apiOutage ? status("warn", `Away ${apiOutage}`) : usualApi],
    ...entries,
    ["Steps", steps.length.toLocaleString("en")],
  ]);
}

/** What a reviewer needs, the gravest first: what the plan disturbs, its warnings, its changes and its differences. */
export function planReview(plan: PlanSummary): Child {
  const { impact, warnings, changes, differences } = plan;
  const count = (items: unknown[]): Child => muted(items.length);
  return [
    impact && changes.length > 0 && impactFacts(impact, plan),
    warnings.length > 0 && card("Warnings", count(warnings), problemList(warnings, "warning")),
    changes.length > 0 && card("Changes", count(changes), changeTable(changes)),
    differences.length > 0 &&
      card("Differences", count(differences), h("ul", { class: "differences" }, differences.map(differenceBlock))),
  ];
}
