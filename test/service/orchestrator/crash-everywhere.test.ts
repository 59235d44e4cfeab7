import { test } from "vitest";
import { crashEverywhere } from "./crash-everywhere.js";

// The long tests play every scenario.
test.each(["scale-down", "rollback of a master"])(
  "%s ends as if undisturbed, whichever journal entry the runner dies after",
  { timeout: 600_000 },
  crashEverywhere,
);
