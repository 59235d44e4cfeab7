import { setTimeout as delay } from "node:timers/promises";
import { refused } from "../../lib/errors/slipway-error.js";
import { type Visit, visit } from "./guests.js";
import type { Home } from "./home.js";

const WAIT_MS = 120_000;
const QUIET_MS = 3_000;

/** Takes the home's lock, or else becomes a guest of its holder. A holder that is starting or stopping is waited for. */
export async function claimHome(home: Home, report: (line: string) => void): Promise<"locked" | Visit> {
  const startedAt = Date.now();
  let reported = false;
  while (Date.now() - startedAt < WAIT_MS) {
    if (home.tryLock()) return "locked";
    const admitted = await visit(home.socket("guests"));
    if (admitted) return admitted;
    if (!reported && Date.now() - startedAt > QUIET_MS) {
      report(`Waiting for the slipway command that holds ${home.path}`);
      reported = true;
    }
    await delay(100);
  }
  throw refused({
    code: "HOME_BUSY",
    message: `another slipway command holds ${home.path} and does not answer`,
    next: "let it finish, or end it, and try again",
  });
}
