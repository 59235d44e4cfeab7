import { createHash } from "node:crypto";

export const SEED = process.env.SLIPWAY_TEST_SEED ?? "slipway";

/** The same choices for the same seed and name. */
export function seeded(name) {
  let drawn = 0;
  const below = (limit) => createHash("sha256").update(`${SEED} ${name} ${drawn++}`).digest().readUInt32BE() % limit;
  return { below, pick: (choices) => choices[below(choices.length)] };
}
