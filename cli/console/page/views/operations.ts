import type { ListOperationsResponse } from "../../../../lib/contracts/types.js";
import { api } from "../api.js";
import { Live } from "../live.js";
import { empty, field, filters, pageHeader, panel, textInput } from "../parts/layout.js";
import { operationTable } from "../parts/operation-table.js";
import { ServerPages } from "../parts/paging.js";
import { rememberFilters, type View } from "../routes.js";

export const operationsView: View = ({ query, signal, setTitle }) => {
  const cluster = textInput(query.get("cluster"), { type: "search", placeholder: "A cluster's whole name" });
  const pages = new ServerPages("operations", () => live.refresh());
  const live: Live<ListOperationsResponse> = new Live({
    ...{ what: "the operations", signal, everyMs: 10_000 },
    load: (pending) =>
      api.operations.listOperations(
        { cluster: cluster.value.trim(), pageSize: 50, pageToken: pages.pageToken },
        pending,
      ),
    render: ({ operations, nextPageToken }) =>
      panel(
        operations.length > 0
          ? operationTable(operations, { withCluster: true })
          : empty("No operations", "Every change to a cluster runs as an operation, and is listed here."),
        pages.controls(nextPageToken),
      ),
  });
  const onChange = (): void => {
    rememberFilters({ cluster: cluster.value });
    pages.restart();
  };
  setTitle("Operations");
  return [pageHeader("Operations", { actions: filters(signal, onChange, field("Cluster", cluster)) }), live.element];
};
