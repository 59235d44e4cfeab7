import { expect, test } from "vitest";
import { packagePath } from "../../../lib/package-path.js";
import { quoteAll } from "../../../lib/shell.js";
import { run, SLIPWAY, startProcess, temporaryFolder } from "./slipway-process.js";

test("forget asks on a terminal, and without one needs --yes", async () => {
  const home = temporaryFolder();
  const restore = [...SLIPWAY, "state", "restore", "--from", packagePath("test/fixtures/formats/v1/slipway.state")];
  expect((await startProcess(home, restore, { SLIPWAY_STATE_PASSPHRASE: "format version one" }).ended).code).toBe(0);
  const answer = async (word) => {
    const asking = startProcess(home, ["script", "-qec", quoteAll([...SLIPWAY, "forget"]), "/dev/null"]);
    await asking.prints("Forget the cluster lab");
    asking.child.stdin.write(`${word}\n`);
    return asking.ended;
  };
  expect(await run(home, "forget", "--cluster", "lab")).toMatchObject({
    code: 3,
    stderr: expect.stringContaining("--yes"),
  });
  expect(await answer("n")).toMatchObject({ code: 3 });
  expect(await answer("y")).toMatchObject({ code: 0, stdout: expect.stringContaining("Forgot the cluster lab") });
});
