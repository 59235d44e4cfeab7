import fc from "fast-check";
import { expect, test } from "vitest";
import { sha256 } from "../../../../lib/digest.js";
import { runHooks } from "../../../../services/host-agent/steps/hooks.js";

const phase = "post-install";
const idOf = (name: string) => sha256(name).slice(0, 24);

/** A stand-in for a host, which keeps markers as run-once.sh does. Hooks are given by their names. */
class MarkingHost {
  statuses = new Map<string, number>();
  runs: string[] = [];

  /** As the earlier release left it, whose markers hold the hook's position. */
  ranEarlier(names: string[], status = 0): void {
    for (const [index, name] of names.entries()) this.statuses.set(idOf(`${phase} ${index} ${name} true`), status);
  }

  async run(names: string[]): Promise<string[]> {
    this.runs = [];
    await runHooks({
      command: { phase, operation: "op", inputs: {} },
      host: { address: "192.0.2.1" },
      recipe: { rootfs: "/r", hooks: names.map((name) => ({ name, phase, script: "true" })) },
      context: { vault: { get: async () => ({ env: {} }) } },
      read: async () => [...this.statuses].map(([id, status]) => `${id} ${status}\n`).join(""),
      change: async ({ title }, { name }) => {
        if (this.statuses.get(idOf(name)) !== 0) this.runs.push(title.replace("the hook ", ""));
        this.statuses.set(idOf(name), 0);
      },
    });
    return this.runs;
  }
}

test("however hooks are added, removed and reordered, each runs once, or as often as one file lists it", async () => {
  const file = fc.array(fc.constantFrom("a", "b", "c", "d"), { maxLength: 6 });
  const count = (names: string[], name: string) => names.filter((each) => each === name).length;
  const property = fc.asyncProperty(file, fc.array(file, { maxLength: 5 }), async (earlier, files) => {
    const host = new MarkingHost();
    host.ranEarlier(earlier);
    const runs = [...earlier];
    for (const names of files) runs.push(...(await host.run(names)));
    for (const name of "abcd")
      expect(count(runs, name), name).toBe(Math.max(...[earlier, ...files].map((names) => count(names, name))));
  });
  await fc.assert(property, { seed: 1, numRuns: 200 });
});

test("a hook that the earlier release finished, and then ran again without success, counts as finished", async () => {
  const host = new MarkingHost();
  host.ranEarlier(["a", "b"]);
  host.ranEarlier(["b"], 1);
  expect(await host.run(["b"])).toEqual([]);
});

test("a hook that failed runs again", async () => {
  const host = new MarkingHost();
  host.ranEarlier(["b"], 1);
  expect(await host.run(["a", "b"])).toEqual(["a", "b"]);
});
