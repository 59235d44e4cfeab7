import type { ClusterSummary, ListClustersResponse } from "../../../../lib/contracts/types.js";
import { api } from "../api.js";
import { type Child, h } from "../dom.js";
import { ago } from "../format.js";
import { Live } from "../live.js";
import {
  aside,
  code,
  empty,
  field,
  filters,
  link,
  muted,
  pageHeader,
  panel,
  table,
  textInput,
  tick,
} from "../parts/layout.js";
import { ServerPages } from "../parts/paging.js";
import { expiry, healthOf, operationState, stateOf, status, toneOf } from "../parts/status.js";
import { linkTo, rememberFilters, type View } from "../routes.js";

const PAGE_SIZE = 50;
const TALLIES: Record<string, string> = {
  error: "with errors",
  warning: "with warnings",
  unknown: "not known",
  healthy: "healthy",
};

const countOf = (clusters: ClusterSummary[], wanted: string): number =>
  clusters.filter(({ health }) => health === wanted).length;

function tallies(clusters: ClusterSummary[], isWholeFleet: boolean): Child {
  const tally = ([health, words]: [string, string]): Child => {
    const count = countOf(clusters, health);
    return h("li", { class: count === 0 && "none" }, status(toneOf(health), [h("b", {}, count), words]));
  };
  const scope = !isWholeFleet && h("li", { class: "muted" }, "among those shown");
  return h("ul", { class: "tallies", "aria-label": "Clusters by health" }, Object.entries(TALLIES).map(tally), scope);
}

function hostsOf({ check }: ClusterSummary): Child {
  if (!check?.observedAt) return undefined;
  // A check that could not read the cluster has the counts of an earlier one.
  if (!check.observed) return muted(`? of ${check.hosts}`);
  return h(check.hostsReady < check.hosts ? "strong" : "span", {}, `${check.hostsReady} of ${check.hosts}`);
}

const clusterTable = (clusters: ClusterSummary[]): Child =>
  table("Clusters", clusters, ({ name }) => name, {
    Cluster: ({ name, pool }) => [link(linkTo("clusters", name), name), pool !== "default" && aside(pool)],
    Health: (cluster) => {
      const { host, message } = cluster.check?.firstProblem ?? {};
      const cause = message && `${host ? `${host}: ` : ""}${message}`;
      return [healthOf(cluster), cause ? h("span", { class: "aside clipped", title: cause }, cause) : undefined];
    },
    Version: ({ check }) => check?.kubernetesVersion,
    "Hosts ready": hostsOf,
    Certificates: ({ check }) => expiry(check?.certificatesExpireAt ?? ""),
    "Last backup": ({ lastBackupAt }) => (lastBackupAt ? ago(lastBackupAt) : muted("None")),
    "Last operation": ({ lastOperation: last }) =>
      last && [
        link(linkTo("operations", last.id), last.workflow),
        last.state === "OPERATION_STATE_SUCCEEDED"
          ? muted(" ", ago(last.endedAt))
          : aside(stateOf(operationState(last))),
      ],
    Checked: ({ check, stale, health }) =>
      check && [ago(check.checkedAt), stale && health !== "unknown" && aside("out of date")],
  });

export const fleetView: View = ({ query, signal, may, setTitle }) => {
  const name = textInput(query.get("name"), { type: "search", placeholder: "Part of a name" });
  const unhealthy = h("input", { type: "checkbox", checked: query.has("unhealthy") });
  const pages = new ServerPages("clusters", () => live.refresh());

  const render = ({ clusters, nextPageToken }: ListClustersResponse): Child => {
    const isNarrowed = Boolean(name.value || unhealthy.checked || pages.pageToken);
    const troubled = countOf(clusters, "error") + countOf(clusters, "warning");
    // A tab in the background then still tells of trouble.
    setTitle(troubled > 0 ? `(${troubled}) Fleet` : "Fleet");
    if (clusters.length === 0 && !isNarrowed && !nextPageToken)
      return panel(
        empty("No clusters yet", "A cluster appears here once ", code("slipway apply"), " has installed it."),
      );
    const list =
      clusters.length > 0 ? clusterTable(clusters) : empty("No cluster matches", "Change or clear the filters.");
    return [tallies(clusters, !isNarrowed && !nextPageToken), panel(list, pages.controls(nextPageToken))];
  };
  const live: Live<ListClustersResponse> = new Live({
    ...{ what: "the clusters", signal, everyMs: 5_000, render },
    load: (pending) => {
      const filter = { nameContains: name.value.trim(), unhealthyOnly: unhealthy.checked };
      return api.clusters.listClusters({ ...filter, pageSize: PAGE_SIZE, pageToken: pages.pageToken }, pending);
    },
  });
  const onChange = (): void => {
    rememberFilters({ name: name.value, unhealthy: unhealthy.checked && "1" });
    pages.restart();
  };
  const controls = filters(signal, onChange, field("Find a cluster", name), tick("Hide healthy clusters", unhealthy));
  const plan = may("ClusterService/Plan") && h("a", { class: "button", href: linkTo("plan") }, "Plan a change");
  setTitle("Fleet");
  return [pageHeader("Fleet", { actions: [controls, plan] }), live.element];
};
