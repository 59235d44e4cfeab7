import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { parse } from "yaml";

test("one service builds the image that all of them run, and none pulls it from elsewhere", () => {
  const file = new URL("../../../deploy/compose/compose.yaml", import.meta.url);
  const services = Object.values(parse(readFileSync(file, "utf8"), { merge: true }).services);
  expect(services.filter(({ build }) => build)).toHaveLength(1);
  expect(new Set(services.map(({ image, pull_policy }) => `${image} ${pull_policy}`))).toEqual(
    new Set(["slipway never"]),
  );
});
