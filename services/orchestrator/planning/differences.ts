import { structuredPatch } from "diff";
import { differenceCodec } from "../../../lib/contracts/codecs.js";
import type { Difference } from "../../../lib/contracts/types.js";
import { digestOf } from "../../../lib/digest.js";
import { type Secrets, scrub, scrubWidely } from "../../../lib/secrets/scrub.js";

/** An old and a new text as a planner has them, with their secrets. `showDifferences` makes them fit to be shown. */
export interface DraftDifference {
  /** A field of the Clusterfile, or the path of a file. */
  subject: string;
  /** Absent if the difference concerns the whole cluster. */
  host?: string;
  /** Absent if the subject is added. */
  before?: string;
  /** Absent if the subject is removed. */
  after?: string;
  /** The texts are shown as a unified diff, even if each has one line. */
  isFile?: boolean;
  /** Neither text is shown. */
  isSecret?: boolean;
  /** Both texts are only digests, which tell that the subject changes. */
  isOpaque?: boolean;
  /** `before` is only a digest, or the content of a file that Slipway did not write. It is not shown. */
  hidesBefore?: boolean;
  /** What the difference brings about, such as "restarts the kubelet". */
  effect: string;
}

const CONTEXT_LINES = 3;
/** The time that a diff takes grows with the square of the lines that differ. */
const MOST_EDITS = 1_000;
const LONGEST_DIFF_CHARACTERS = 64_000;
/** A plan must fit in one gRPC message. */
const CHARACTERS_IN_ALL = 2_000_000;
const TOO_LONG: Content = { omission: "the difference is too long to show" };

const kindOf = ({ before, after }: DraftDifference): string =>
  before === undefined ? "added" : after === undefined ? "removed" : "changed";

/** Returns undefined for texts that differ too much to be read as a diff. */
function unifiedDiff(before: string, after: string): string | undefined {
  const patch = structuredPatch("", "", before, after, "", "", { context: CONTEXT_LINES, maxEditLength: MOST_EDITS });
  return patch?.hunks
    .flatMap(({ oldStart, oldLines, newStart, newLines, lines }) => [
      // A unified diff numbers an empty range by the line before it.
      `@@ -${oldStart - Number(oldLines === 0)},${oldLines} +${newStart - Number(newLines === 0)},${newLines} @@`,
      ...lines,
    ])
    .join("\n");
}

type Content = Partial<Pick<Difference, "oldValue" | "newValue" | "diff" | "omission">>;

function contentOf(draft: DraftDifference, secrets: Secrets): Content {
  if (draft.isOpaque) return {};
  if (draft.isSecret) return { omission: "the content is secret" };
  // Secrets are hidden before the texts are compared, since a hunk may begin in the middle of a private key.
  const [before, after] = [draft.hidesBefore ? "" : draft.before, draft.after].map((text) =>
    scrubWidely(text ?? "", secrets),
  ) as [string, string];
  const hidesBefore = draft.hidesBefore && draft.before !== undefined;
  const omission = hidesBefore ? "the old content is not shown" : "";
  if (!hidesBefore && kindOf(draft) === "changed" && before === after) return { omission: "only a secret differs" };
  if (`${before}${after}`.includes("\0")) return { omission: "the content is not text" };
  if (!draft.isFile && !`${before}${after}`.includes("\n")) return { oldValue: before, newValue: after, omission };
  // Only in a file does it matter whether the last line ends.
  const ended = (text: string): string => (draft.isFile && before && after ? text : text.replace(/[^\n]$/, "$&\n"));
  const diff = unifiedDiff(ended(before), ended(after));
  return diff === undefined ? TOO_LONG : { diff, omission };
}

/**
 * Hides secrets, compares the texts, and lists together the hosts whose differences then read the same.
 * A draft whose two texts are equal is dropped.
 */
export function showDifferences(drafts: DraftDifference[], secrets: Secrets): Difference[] {
  const shown = new Map<string, Difference>();
  // A thousand hosts mostly share their texts, which are then compared once.
  const byDraft = new Map<string, Difference>();
  let charactersLeft = CHARACTERS_IN_ALL;
  for (const { host, ...draft } of drafts) {
    if (draft.before === draft.after) continue;
    const key = digestOf([host === undefined, draft]);
    let difference = byDraft.get(key);
    if (!difference) {
      const [subject, effect] = [scrub(draft.subject, secrets), scrub(draft.effect, secrets)];
      const content = charactersLeft > 0 ? contentOf(draft, secrets) : TOO_LONG;
      const size = Object.values(content).join("").length;
      charactersLeft -= Math.min(size, LONGEST_DIFF_CHARACTERS);
      const fitting = size > LONGEST_DIFF_CHARACTERS ? TOO_LONG : content;
      const made = differenceCodec.create({ kind: kindOf(draft), subject, ...fitting, effect });
      const shownKey = JSON.stringify([host === undefined, made]);
      difference = shown.get(shownKey) ?? made;
      shown.set(shownKey, difference);
      byDraft.set(key, difference);
    }
    if (host !== undefined && !difference.hosts.includes(host)) difference.hosts.push(host);
  }
  return [...shown.values()];
}
