import { defineConfig } from "vitest/config";

const minutes = (count: number): number => count * 60_000;

const filesOf = (name: string) => ({ name, include: [`test/${name}/**/*.test.ts`] });
const labTimeouts = { testTimeout: minutes(10), hookTimeout: minutes(15) };
const requiresLab = { globalSetup: "test/support/require-lab.ts" };
// A machine carries one real cluster at a time, so these files run one by one, after the groups with lower numbers.
const runsAlone = (groupOrder: number) => ({ fileParallelism: false, sequence: { groupOrder } });

export default defineConfig({
  test: {
    reporters: ["verbose"],
    maxWorkers: 2,
    projects: [
      // `npm test`. Projects start in order of name, so the cluster's downloads and waits overlap with the other two.
      { test: { ...filesOf("cluster"), ...labTimeouts } },
      { test: { ...filesOf("service"), testTimeout: minutes(2), hookTimeout: minutes(5) } },
      { test: { ...filesOf("unit"), testTimeout: minutes(1) } },
      // `npm run test:lab`
      { test: { ...filesOf("hosts"), ...labTimeouts, ...requiresLab, sequence: { groupOrder: 1 } } },
      { test: { ...filesOf("lab"), ...labTimeouts, ...requiresLab, ...runsAlone(2) } },
      // `npm run test:long`
      { test: { ...filesOf("long"), ...labTimeouts, ...runsAlone(3) } },
      // `npm run soak`
      { test: { ...filesOf("soak"), ...requiresLab, ...runsAlone(4) } },
    ],
  },
});
