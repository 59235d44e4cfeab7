export type Fields = Record<string, unknown>;

const isEmpty = (value: unknown): boolean =>
  value === undefined ||
  value === "" ||
  value === 0 ||
  (typeof value === "object" && Object.keys(value ?? {}).length === 0);

/** Without those that say nothing. */
export const given = (fields: Fields): Fields =>
  Object.fromEntries(Object.entries(fields).filter(([, value]) => !isEmpty(value)));

export const envList = (env: Record<string, string>): string[] =>
  Object.entries(env).map(([name, value]) => `${name}=${value}`);

/** In the largest unit that it is a whole number of. */
export function timeOf(seconds: number | undefined): string | undefined {
  const [unit, size] = Object.entries({ d: 86_400, h: 3_600, m: 60 }).find(
    ([, each]) => (seconds ?? 0) % each === 0,
  ) ?? ["s", 1];
  return seconds ? `${seconds / size}${unit}` : undefined;
}
