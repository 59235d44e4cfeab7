import { defineConfig } from "vitest/config";

const minutes = (count: number): number => count * 60_000;

// One machine carries one real cluster at a time, so lab files run one by one, after the rest.
// The tests of `hosts` install none. They run beside the rest, and build the lab's caches meanwhile.
const patience = { testTimeout: minutes(10), hookTimeout: minutes(15) };
const realHosts = { fileParallelism: false, ...patience };

export default defineConfig({
  test: {
    reporters: ["verbose"],
    maxWorkers: 2,
    projects: [
      { test: { name: "hosts", include: ["test/hosts/**/*.test.ts"], ...patience } },
      { test: { name: "unit", include: ["test/unit/**/*.test.ts"], testTimeout: minutes(1) } },
      {
        test: {
          name: "service",
          include: ["test/service/**/*.test.ts"],
          testTimeout: minutes(2),
          hookTimeout: minutes(5),
        },
      },
      { test: { name: "lab", include: ["test/lab/**/*.test.ts"], sequence: { groupOrder: 1 }, ...realHosts } },
      { test: { name: "long", include: ["test/long/**/*.test.ts"], sequence: { groupOrder: 2 }, ...realHosts } },
    ],
  },
});
