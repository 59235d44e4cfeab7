import { test } from "vitest";
import { crashEverywhere, SCENARIOS } from "../service/orchestrator/crash-everywhere.js";

test.each(Object.keys(SCENARIOS))(
  "%s ends as if undisturbed, whichever journal entry the runner dies after",
  { timeout: 600_000 },
  crashEverywhere,
);
