import { badInput } from "../../../lib/errors.js";

const LARGEST_PAGE = 1_000;

/** Pages items in the order of their keys. A token is the last key returned, so no change repeats or skips an item. */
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
      message: "the page token was not issued by this server",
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
