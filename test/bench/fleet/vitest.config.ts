import { defineConfig } from "vitest/config";

// The fleet's rows run under vitest, since the model of a cluster and the browser's support are written for it.
export default defineConfig({ test: { include: ["test/bench/fleet/measure.ts"], testTimeout: 30 * 60_000 } });
