import { execFileSync } from "node:child_process";
import fc from "fast-check";
import { expect, test } from "vitest";
import { quote, quoteAll } from "../../../lib/shell.js";

test("a real shell reads any quoted text back unchanged", () => {
  const unit = fc.oneof(fc.constantFrom(..."'\"\\$`!*?~#;&|<>(){}[] \t\n\r-=%ü😀"), fc.constantFrom("$(echo x)", "a"));
  const words = fc.sample(fc.string({ unit }), { seed: 7, numRuns: 2_000 });
  const printed = execFileSync("bash", { input: `printf '%s\\0' ${quoteAll(words)}`, encoding: "utf8" });
  expect(printed.split("\0").slice(0, -1)).toEqual(words);
});

test("text that no shell word can hold is refused", () => {
  expect(() => quote("a\0b")).toThrow(/NUL/);
});
