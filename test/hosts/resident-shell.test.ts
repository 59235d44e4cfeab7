import { spawn } from "node:child_process";
import { once } from "node:events";
import { afterAll, beforeAll, expect, test } from "vitest";
import { renderCode } from "../../lib/hosts/render-script.js";
import { residentShellScript, withMarker } from "../../services/host-agent/ssh/run-script.js";
import { HostShell } from "../support/host-shell.js";
import { describeInLab, eventually, RealLab, SLIPWAY } from "../support/real-lab.js";

const MARKER = {
  ...{ installation: "home", clusterId: "c", operation: "op", epoch: 2, round: 1, dispatch: "d" },
  ...{ lasting: false, atMostOnce: false, interruptible: false },
};
const WAIT_FOR_GO = "until [ -e /run/go ]; do sleep 0.05; done";

describeInLab("the shell that runs steps' scripts on a host", () => {
  const lab = new RealLab();
  let shell: HostShell;
  const sh = (script: string) => lab.succeeds(shell.run(script));

  /** Stands for one SSH connection, which runs these scripts one after another. */
  function connect(...steps) {
    const argv = [SLIPWAY[1], "lab", "exec", "host1", "--", "setsid", "--wait", "bash", "-c"];
    const login = `echo $$ >/run/login; IFS= read -rd '' script; eval "$script" 2>&1`;
    const child = spawn(SLIPWAY[0], [...argv, login], { env: lab.env });
    const frames = steps.map(({ script, deadlineSeconds = 60, ...marker }) => {
      const text = withMarker({ script, deadlineSeconds }, { ...MARKER, name: script, ...marker });
      return `${Buffer.byteLength(text)} |\n${text}`;
    });
    child.stdin.end(`${residentShellScript()}\0${frames.join("")}`);
    let printed = "";
    child.stdout.on("data", (text) => (printed += text));
    return { child, printed: once(child, "close").then(() => printed) };
  }
  const run = (...steps) => connect(...steps).printed;

  beforeAll(async () => {
    await lab.upHosts(1);
    shell = new HostShell(lab);
    await sh("mkdir /var/lib/slipway; printf '%s\\n' version=1 id=c rootfs=/srv >/var/lib/slipway/owner");
  });
  afterAll(async () => {
    await shell.close();
    await lab.down();
  });

  test("a script that has succeeded does not run again, and one that has failed does so in a new attempt", async () => {
    const [good, bad] = ["echo a >>/run/good; cat /run/good", "echo b >>/run/bad; cat /run/bad; exit 137"];
    const steps = [good, bad].flatMap((script) => [{ script }, { script }, { script, dispatch: "next" }]);
    const expected = `${"a\n| 0 ended|\n".repeat(3)}${"b\n| 137 ended|\n".repeat(2)}b\nb\n| 137 ended|\n`;
    expect(await run(...steps)).toBe(expected);
  });

  test("a script inherits no ignored signal, no option and not the lock", async () => {
    const script = "grep SigIgn /proc/self/status; false; echo $unset; ls /proc/self/fd | grep -cx 9; true";
    expect(await run({ script })).toMatch(/^SigIgn:\t0+\n\n0\n\| 0 ended/);
  });

  test("a script that kills its own process group still gets a result", async () => {
    expect(await run({ script: "kill -KILL 0" })).toBe("| 137 ended|\n");
  });

  test("a deadline ends all of a script's processes, but not its daemon, nor what an earlier script left", async () => {
    const late = "setsid sleep 602 & set -m; (trap '' TERM; sleep 603) & sleep 604";
    const printed = await run({ script: "sleep 601 &" }, { script: late, deadlineSeconds: 2 });
    expect(printed).toMatch(/^\| 0 ended\|\n.*\| 1 timed-out\|\n$/s);
    expect(await sh("pgrep -ax sleep | grep -o '60[1-4]' | sort")).toBe("601\n602\n");
  });

  test("a cancel stops a script, and no further one starts", async () => {
    const step = { script: "touch /run/cancel-me; sleep 605", interruptible: true, round: 7 };
    const printed = run(step, { ...step, script: "echo ran" });
    await eventually(() => sh("test -e /run/cancel-me"));
    await sh("touch /var/lib/slipway/steps/op/cancelled.7");
    expect(await printed).toMatch(/^(Terminated.*\n)?(\| 1 cancelled\|\n){2}$/);
    expect(await sh("pgrep -ax sleep")).not.toContain("605");
  });

  test("a script outlasts the end of its login, and the next connection gets its result", async () => {
    const step = { script: `echo begun >>/run/outlast; ${WAIT_FOR_GO}; cat /run/outlast`, atMostOnce: true };
    const { child } = connect(step);
    await eventually(() => sh("test -e /run/outlast"));
    child.stdout.destroy();
    await sh("pkill -KILL --session $(</run/login)");
    const printed = run(step);
    await sh("touch /run/go");
    expect(await printed).toBe("begun\n| 0 ended|\n");
  });

  test("a hook whose supervisor is killed still meets its deadline, and its outcome is unknown", async () => {
    const step = { script: "kill -KILL $PPID; sleep 606", atMostOnce: true, deadlineSeconds: 2 };
    expect(await run(step, step)).toBe("| 1 interrupted|\n| 1 unknown|\n");
    expect(await sh("pgrep -ax sleep")).not.toContain("606");
  });

  test("a script of an earlier holder of the lease is refused", async () => {
    const script = renderCode("echo ran");
    expect(await run({ script, epoch: 3 }, { script, name: "other" })).toBe("ran\n| 0 ended|\n| 1 fenced|\n");
  });
});
