import { beforeAll, beforeEach } from "vitest";

/** The suite's tests and nested suites, in the order in which they start. */
const tasksIn = (suite) => suite.tasks.flatMap((task) => (task.type === "suite" ? [task, ...tasksIn(task)] : [task]));

/**
 * Makes a suite one scenario, in which each test starts from the state that the test before it left.
 * Selecting a test, as with `-t`, also runs every test before it, so none of them can be skipped.
 * A test fails without running unless all earlier tests have passed.
 */
export function inOrder(): void {
  let tests = [];
  // biome-ignore lint/correctness/noEmptyPattern: Vitest requires a destructured first parameter.
  beforeAll(({}, suite) => {
    const tasks = tasksIn(suite);
    const last = tasks.findLastIndex(({ type, mode }) => type === "test" && mode === "run");
    for (const task of tasks.slice(0, last + 1)) task.mode = "run";
    tests = tasks.filter(({ type }) => type === "test");
  });
  beforeEach(({ task }) => {
    const unmet = tests.find((each) => each === task || each.result?.state !== "pass");
    if (unmet !== task) throw new Error(`not run, because "${unmet.name}" did not pass`);
  });
}
