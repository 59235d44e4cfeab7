import type { GetCallerResponse } from "../../../lib/contracts/types.js";
import type { Child } from "./dom.js";

export interface ViewContext {
  caller: GetCallerResponse;
  /** Whether the server has said that the caller's role allows a call, such as ClusterService/Apply. */
  may(call: string): boolean;
  /** The cluster's name or the operation's id, on the page of one. */
  name: string;
  query: URLSearchParams;
  /** Aborts when the reader leaves the page. */
  signal: AbortSignal;
  setTitle(title: string): void;
}

export type View = (context: ViewContext) => Child;

type Query = Record<string, string | false | undefined>;

/** The whole route is in the fragment, so that a link works before the login and reaches no proxy's log. */
export function linkTo(section: string, name = "", query: Query = {}): string {
  const search = String(
    new URLSearchParams(Object.entries(query).flatMap(([key, value]) => (value ? [[key, value]] : []))),
  );
  return `#/${section}${name && `/${encodeURIComponent(name)}`}${search && `?${search}`}`;
}

export function currentRoute(): { section: string; name: string; query: URLSearchParams } {
  const [, section = "", name = "", search = ""] = /^#\/([^/?]*)\/?([^?]*)\??(.*)$/.exec(location.hash) ?? [];
  // Unlike decodeURIComponent, this accepts a malformed escape.
  return { section, name: new URLSearchParams(`name=${name}`).get("name") ?? "", query: new URLSearchParams(search) };
}

/** Puts a page's filters in its address, for a reload or a link, without showing the page anew. */
export function rememberFilters(query: Query): void {
  const { section, name } = currentRoute();
  history.replaceState(null, "", linkTo(section, name, query));
}
