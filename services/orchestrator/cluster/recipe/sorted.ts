/** Compares by code unit, so that a recipe does not depend on the locale. */
export function compareText(a: string, b: string): number {
  return Number(a > b) - Number(a < b);
}

/** Maps are encoded in the order of their keys. Of equal keys, the last wins. */
export function sortedRecord<T>(entries: [string, T][]): Record<string, T> {
  return Object.fromEntries(entries.toSorted(([a], [b]) => compareText(a, b)));
}
