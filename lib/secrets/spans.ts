/** A part of a text, from `start` up to but not including `end`. */
export interface Span {
  start: number;
  end: number;
}

/** Finds every occurrence, including those that overlap. */
export function occurrences(text: string, sought: string): Span[] {
  const spans: Span[] = [];
  for (let start = sought ? text.indexOf(sought) : -1; start >= 0; start = text.indexOf(sought, start + 1))
    spans.push({ start, end: start + sought.length });
  return spans;
}

const HEAD_CHARACTERS = 64;

/**
 * Finds many texts in one pass, so that the passwords of thousands of hosts cost no more than one. A regular expression
 * could not hold a secret as large as a file.
 */
export class TextFinder<T> {
  /** The sought texts, by their first characters. */
  private readonly byHead = new Map<string, { sought: string; found: T }[]>();
  /** For each first character, the lengths of the keys of `byHead` that begin with it. */
  private readonly headLengths = new Map<string, Set<number>>();

  constructor(entries: Iterable<readonly [sought: string, found: T]>) {
    for (const [sought, found] of entries) {
      const head = sought.slice(0, HEAD_CHARACTERS);
      if (!head) continue;
      const alike = this.byHead.get(head) ?? [];
      alike.push({ sought, found });
      this.byHead.set(head, alike);
      const first = head.charAt(0);
      this.headLengths.set(first, (this.headLengths.get(first) ?? new Set<number>()).add(head.length));
    }
  }

  /** Finds overlapping occurrences too, except those of one long text with itself. */
  findIn(text: string): (Span & { found: T })[] {
    const spans: (Span & { found: T })[] = [];
    const lastEnds = new Map<object, number>();
    for (let start = 0; start < text.length && this.byHead.size > 0; start++) {
      for (const length of this.headLengths.get(text.charAt(start)) ?? []) {
        if (start + length > text.length) continue;
        for (const entry of this.byHead.get(text.slice(start, start + length)) ?? []) {
          const end = start + entry.sought.length;
          if (start < (lastEnds.get(entry) ?? 0) || !text.startsWith(entry.sought, start)) continue;
          if (length === HEAD_CHARACTERS) lastEnds.set(entry, end);
          spans.push({ start, end, found: entry.found });
        }
      }
    }
    return spans;
  }
}

const isWordCharacter = (character = ""): boolean => /[\p{L}\p{N}]/u.test(character);

/** Whether this position lies between two letters or digits. */
export const splitsWord = (text: string, position: number): boolean =>
  isWordCharacter(text[position - 1]) && isWordCharacter(text[position]);

export const isWholeWord = (text: string, { start, end }: Span): boolean =>
  !splitsWord(text, start) && !splitsWord(text, end);

/** Spans that overlap are replaced as one, by the replacement of the first. */
export function replaceSpans<T extends Span>(text: string, spans: T[], replacement: (span: T) => string): string {
  let [result, position] = ["", 0];
  for (const span of spans.toSorted((a, b) => a.start - b.start)) {
    if (span.start >= position) result += text.slice(position, span.start) + replacement(span);
    position = Math.max(position, span.end);
  }
  return result + text.slice(position);
}
