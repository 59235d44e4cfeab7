import { execFileSync } from "node:child_process";
import fc from "fast-check";
import { expect, test } from "vitest";
import { commandLine } from "../../../lib/shell.js";

test("several words reach the program as they are", () => {
  const word = fc.string({ unit: fc.constantFrom(..."a=~*$`'\"\\ \n;{,}#!-é") });
  const words = fc.sample(word, { seed: 1, numRuns: 500 });
  const printed = execFileSync("bash", ["-c", commandLine(["printf", "%s\\0", ...words])], { encoding: "utf8" });
  expect(printed.split("\0").slice(0, -1)).toEqual(words);
});

test("one word is a line of bash, and none is refused", () => {
  expect(commandLine(["a | b"])).toBe("a | b");
  for (const words of [[], [" "], ["a", "\0"]]) expect(() => commandLine(words)).toThrow("empty, or holds a NUL");
});
