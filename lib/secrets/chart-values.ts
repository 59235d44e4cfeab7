import { isSecret } from "./likely-secrets.js";

/** A shorter number under a secret's name is more likely a count than a password. */
const SHORTEST_SECRET_NUMBER = 6;

type Change = (text: string, name: string) => string;

function mapped(value: unknown, name: string, change: Change): unknown {
  if (typeof value === "string") return change(value, name);
  if (typeof value === "number") {
    const digits = String(value);
    return digits.length >= SHORTEST_SECRET_NUMBER && isSecret(name, digits) ? change(digits, name) : value;
  }
  if (Array.isArray(value)) return value.map((item) => mapped(item, name, change));
  if (typeof value !== "object" || value === null) return value;
  // Charts write `password: {value: …}`, and `{name: DB_PASSWORD, value: …}` as a container's env does.
  const nameOfValue = "name" in value && typeof value.name === "string" ? value.name : name;
  return Object.fromEntries(
    Object.entries(value).map(([key, field]) => [key, mapped(field, key === "value" ? nameOfValue : key, change)]),
  );
}

/** Changes every text in a chart's values, which are JSON or empty. `name` is the name that the text goes by. */
export const mapChartValues = (json: string, change: Change): string =>
  json && JSON.stringify(mapped(JSON.parse(json), "", change));

export function secretChartValues(json: string): string[] {
  const secrets: string[] = [];
  mapChartValues(json, (text, name) => {
    if (isSecret(name, text)) secrets.push(text);
    return text;
  });
  return secrets;
}
