import { badInput } from "../../../lib/errors.js";

const LARGEST_PAGE = 1_000;

/** In the order of their keys. A token is the last key given, so no change meanwhile makes a page repeat or skip. */
export function pageOf<T>(
  items: T[],
  { pageSize, pageToken }: { pageSize: number; pageToken: string },
  keyOf: (item: T) => string,
  order: "rising" | "falling" = "rising",
): { page: T[]; nextPageToken: string } {
  const last = Buffer.from(pageToken, "base64url").toString();
  if (Buffer.from(last).toString("base64url") !== pageToken)
    throw badInput({
      code: "INVALID_PAGE_TOKEN",
      message: "the page token is not one that was given out",
      next: "start again without one",
    });
  const follows = (one: string, other: string): boolean => (order === "rising" ? one > other : one < other);
  const rest = items
    .filter((item) => !last || follows(keyOf(item), last))
    .sort((a, b) => (follows(keyOf(a), keyOf(b)) ? 1 : -1));
  const page = rest.slice(0, Math.min(pageSize || LARGEST_PAGE, LARGEST_PAGE));
  const end = page.length < rest.length ? page.at(-1) : undefined;
  return { page, nextPageToken: end === undefined ? "" : Buffer.from(keyOf(end)).toString("base64url") };
}
