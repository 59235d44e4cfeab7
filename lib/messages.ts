/** Returns the known word that a typo most likely stands for. */
export function nearMiss(word: string, known: Iterable<string>): string | undefined {
  let best: string | undefined;
  let allowed = word.length <= 4 ? 1 : 2;
  for (const candidate of known) {
    if (Math.abs(candidate.length - word.length) > allowed || word.length > 64) continue;
    const edits = countEdits(word.toLowerCase(), candidate.toLowerCase());
    if (edits > allowed) continue;
    best = candidate;
    allowed = edits - 1;
  }
  return best;
}

/** Returns the advice for an unknown word. `otherwise` is given if the word is not a typo of a known one. */
export function suggest(word: string, known: readonly string[], otherwise = `use one of: ${known.join(", ")}`): string {
  const meant = nearMiss(word, known);
  return meant ? `write ${meant} if that is what you meant` : otherwise;
}

export function findIgnoringCase<Word extends string>(word: string, known: readonly Word[]): Word | undefined {
  const lower = word.toLowerCase();
  return known.find((candidate) => candidate.toLowerCase() === lower);
}

/** Insertions, deletions, replacements and swaps of neighbours each count once. */
function countEdits(from: string, to: string): number {
  const rows: number[][] = [];
  const at = (row: number, column: number): number => rows[row]?.[column] ?? Number.POSITIVE_INFINITY;
  for (let i = 0; i <= from.length; i++) {
    const row = [i];
    rows.push(row);
    for (let j = 1; j <= to.length; j++) {
      const replace = at(i - 1, j - 1) + (from[i - 1] === to[j - 1] ? 0 : 1);
      const swapped = from[i - 1] === to[j - 2] && from[i - 2] === to[j - 1];
      row.push(Math.min(at(i - 1, j) + 1, at(i, j - 1) + 1, replace, swapped ? at(i - 2, j - 2) + 1 : replace));
    }
  }
  return at(from.length, to.length);
}

/** Quotes a user's text for a message, shortened and with invisible characters escaped. Never use it for a secret. */
export function show(text: string): string {
  const short = text.length > 80 ? `${text.slice(0, 80)}...` : text;
  return JSON.stringify(short).replace(/(?! )[\p{C}\p{Z}]/gu, (char) => `\\u{${char.codePointAt(0)?.toString(16)}}`);
}
