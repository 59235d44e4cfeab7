import type { AuditData, ListAuditResponse, ReadAuditResponse } from "../../../../lib/contracts/types.js";
import { api, serverNow } from "../api.js";
import { type Child, h } from "../dom.js";
import { counted, timeOf } from "../format.js";
import { Live } from "../live.js";
import {
  button,
  choice,
  empty,
  field,
  filters,
  link,
  pageHeader,
  panel,
  table,
  textInput,
  tick,
} from "../parts/layout.js";
import { ServerPages } from "../parts/paging.js";
import { status, toneOf } from "../parts/status.js";
import { linkTo, rememberFilters, type View } from "../routes.js";

const PERIODS: Record<string, string> = {
  "": "Any time",
  "1h": "Last hour",
  "24h": "Last day",
  "168h": "Last week",
  "720h": "Last 30 days",
};
/** These are only suggestions, and any other event's name can be typed. */
const COMMON_EVENTS: string[] = [
  ...["requested", "planned", "ended", "refused", "cancel-requested", "resumed", "step-failed"],
  ...["problem-appeared", "problem-cleared", "exec-started", "kubeconfig-read"],
];

interface Entry {
  position: number;
  name: string;
  time: string;
  data: Partial<AuditData>;
}

function entryOf({ position, event }: ReadAuditResponse): Entry {
  const { type, time, data } = JSON.parse(event) as { type: string; time: string; data: Partial<AuditData> };
  return { position, name: String(type).replace("io.slipway.", ""), time, data };
}

function gist({
  problems,
  changes,
  host,
  phase,
  command,
  method,
  target,
  workflow,
  outcome,
}: Partial<AuditData>): string {
  const [first] = problems ?? [];
  const what = method?.replace("slipway.v1.", "") ?? phase ?? command ?? workflow ?? target;
  const parts = [host ?? first?.host, what, changes && counted(changes.length, "change"), first?.message ?? outcome];
  return parts.filter(Boolean).join(" · ") || "All fields";
}

const eventTable = (entries: Entry[]): Child =>
  table("Audit events", entries, ({ position }) => String(position), {
    Time: ({ time }) => timeOf(time),
    Event: ({ name, data: { outcome } }) =>
      outcome ? status(toneOf(outcome), name) : h("span", { class: "plain-event" }, name),
    Caller: ({ data }) => data.caller,
    Cluster: ({ data: { cluster } }) => cluster && link(linkTo("clusters", cluster), cluster),
    Operation: ({ data: { operation } }) =>
      operation && h("a", { class: "id", href: linkTo("operations", operation) }, operation),
    Details: ({ data }) =>
      h(
        "details",
        { class: "event" },
        h("summary", {}, gist(data)),
        h("pre", { class: "output", tabindex: 0 }, JSON.stringify(data, undefined, 2)),
      ),
  });

export const auditView: View = ({ query, signal, setTitle }) => {
  const text = (name: string, more = {}): HTMLInputElement => textInput(query.get(name), { type: "search", ...more });
  const inputs = {
    cluster: text("cluster"),
    caller: text("caller"),
    event: text("event", { list: "events" }),
    operation: text("operation"),
  };
  const hours = choice(PERIODS, query.get("period"));
  const steps = h("input", { type: "checkbox", checked: query.has("steps") });
  const typed = (): Record<string, string> =>
    Object.fromEntries(Object.entries(inputs).map(([name, { value }]) => [name, value.trim()]));

  const pages = new ServerPages("events", () => live.refresh());
  const live: Live<ListAuditResponse> = new Live({
    ...{ what: "the audit trail", signal },
    load: (pending) => {
      const since = hours.value && new Date(serverNow() - Number.parseInt(hours.value, 10) * 3_600_000).toISOString();
      const page = { pageSize: 50, pageToken: pages.pageToken };
      return api.operations.listAudit({ ...typed(), since, withSteps: steps.checked, ...page }, pending);
    },
    render: ({ events, nextPageToken }) => {
      const none = nextPageToken
        ? empty("No event matches so far", "The next page searches further back.")
        : empty("No event matches", "A filter needs the whole name of a cluster, a caller or an event.");
      return panel(events.length > 0 ? eventTable(events.map(entryOf)) : none, pages.controls(nextPageToken));
    },
  });
  const onChange = (): void => {
    rememberFilters({ ...typed(), period: hours.value, steps: steps.checked && "1" });
    pages.restart();
  };
  const suggestions = COMMON_EVENTS.map((value) => h("option", { value }));
  setTitle("Audit trail");
  return [
    pageHeader("Audit trail", { actions: button("Show the newest", () => pages.restart()) }),
    filters(
      signal,
      onChange,
      [field("Cluster", inputs.cluster), field("Caller", inputs.caller), field("Event", inputs.event)],
      [field("Operation", inputs.operation), field("Period", hours), tick("Include each step", steps)],
      h("datalist", { id: "events" }, suggestions),
    ),
    live.element,
  ];
};
