import { whyLabCannotRun } from "../../deploy/lab/index.js";

/** Vitest's global set-up for `npm run test:lab`, which must not pass on a machine where its tests would be skipped. */
export function setup(): void {
  const obstacle = whyLabCannotRun();
  if (obstacle) throw new Error(`These tests cannot run on this machine: ${obstacle}.`);
}
