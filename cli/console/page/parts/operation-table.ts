import type { Operation } from "../../../../lib/contracts/types.js";
import { serverNow } from "../api.js";
import { type Child, h } from "../dom.js";
import { ago, duration } from "../format.js";
import { linkTo } from "../routes.js";
import { link, table } from "./layout.js";
import { operationState, stateOf } from "./status.js";

/** An operation that nothing is running has no length to show. */
export const lengthOf = ({ startedAt, endedAt, interrupted }: Operation): string | undefined =>
  interrupted ? undefined : duration((endedAt ? Date.parse(endedAt) : serverNow()) - Date.parse(startedAt));

export const operationTable = (operations: Operation[], { withCluster }: { withCluster: boolean }): Child =>
  table("Operations", operations, ({ id }) => id, {
    Operation: ({ id, workflow }) => [link(linkTo("operations", id), workflow), h("span", { class: "id" }, id)],
    ...(withCluster && { Cluster: ({ cluster }: Operation) => link(linkTo("clusters", cluster), cluster) }),
    State: (operation) => stateOf(operationState(operation)),
    Started: ({ startedAt }) => ago(startedAt),
    Took: lengthOf,
    By: ({ caller }) => caller,
  });
