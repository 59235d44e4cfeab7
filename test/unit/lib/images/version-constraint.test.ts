import { expect, test } from "vitest";
import { isConstraint, meetsConstraint } from "../../../../lib/images/version-constraint.js";

test.each([
  [">= 1.19.8, <= 1.21.0", "v1.19.8 1.21.0", "1.19.7 1.21.1"],
  [">=v1.19 <1.21", "1.20.9", "1.21.0"],
  ["=>1.20,=<1.21", "1.21.5", "1.19.0 1.22.0"],
  ["> 1.20", "1.21.0", "1.20.9"],
  ["1.19 - 1.21", "1.19.0 1.21.9", "1.22.0"],
  ["1.20.x || =1.22.3", "1.20.4 1.22.3", "1.21.0 1.22.4"],
  ["~1.19.2", "1.19.9", "1.19.1 1.20.0"],
  ["^1.19", "1.34.0", "1.18.0 2.0.0"],
  ["!= 1.20, != 1.21.1", "1.21.0", "1.20.3 1.21.1 unknown"],
  [">= 1.20", "v1.30.2+k0s", "1.30.0-rc.1 unknown"],
  [">= 1.20.0-0", "1.30.0-rc.1", "1.19.0-rc.1"],
])("%s allows %s, and not %s", (constraint, allowed, others) => {
  const meeting = `${allowed} ${others}`.split(" ").filter((version) => meetsConstraint(version, constraint));
  expect(meeting.join(" ")).toBe(allowed);
});

test.each(["newest", ">=", "!=", "~", "1.20 ||", ",", ">= 1.20 and < 1.22"])(
  "%j is malformed, and allows none",
  (text) => {
    expect([isConstraint(text), meetsConstraint("1.20.0", text)]).toEqual([false, false]);
  },
);

test("an empty constraint allows all", () => {
  expect(meetsConstraint("1.20.0-rc.1", " ")).toBe(true);
});
