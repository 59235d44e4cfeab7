import { afterAll, beforeAll, expect, test } from "vitest";
import { FaultDrill, WORKFLOWS } from "../support/fault-drill.js";
import { FAULTS } from "../support/faults.js";
import { inOrder } from "../support/in-order.js";
import { LabServices } from "../support/lab-services.js";
import { describeInLab, eventually, hook, RealLab, SLIPWAY } from "../support/real-lab.js";

describeInLab("two installations, deadlines and cancelling, on real hosts", () => {
  let lab: RealLab;
  let services: LabServices;
  let drill: FaultDrill;
  beforeAll(async () => {
    lab = new RealLab();
    await lab.up(5);
    services = await new LabServices(lab).up();
    drill = new FaultDrill(lab, services);
  });
  afterAll(() => lab.down());
  inOrder();

  // The embedded CLI and the services share no NATS, so they are two installations.
  const viaServices = (...args) => lab.slipway(...services.flags, ...args);

  test("a second installation takes over a cluster and adds hosts to it", async () => {
    await lab.json("apply", "-f", drill.fileFor(WORKFLOWS.install), "--yes");
    await lab.succeeds(viaServices("apply", "-f", drill.fileFor(WORKFLOWS.install), "--yes"));
    await lab.succeeds(viaServices(...drill.commandFor("scale-up"), "--yes"));
    await lab.useMaster(1);
    await lab.expectReadyNodes(1, 2, 3, 4);
  });

  test("a file from before the scale-up does not remove its hosts, nor does a plan that was not approved run", async () => {
    const stale = drill.fileFor(WORKFLOWS.install);
    const refusal = await viaServices("apply", "-f", stale, "--yes");
    expect([refusal.code, refusal.stderr]).toEqual([3, expect.stringContaining("--allow-removal")]);
    const { changes, digest } = await lab.json(...services.flags, "plan", "-f", stale, "--allow-removal");
    expect(changes).toContainEqual(expect.objectContaining({ action: "remove-worker", host: lab.address(4) }));
    const other = await viaServices("scale-down", "--nodes", lab.address(2), "--plan-digest", digest);
    expect([other.code, other.stderr]).toEqual([3, expect.stringContaining("no longer the one that was approved")]);
    await lab.expectReadyNodes(1, 2, 3, 4);
  });

  const HANG = "echo begun >>/var/log/slow.log; test -e /var/log/hurry || { (trap '' TERM; sleep 7777) & sleep 7777; }";
  const slowApply = (...flags) => {
    const hosts = [
      { ips: lab.addresses(1, 3), roles: ["master"] },
      { ips: lab.addresses(2, 4, 5), roles: ["node"] },
    ];
    return [
      "apply",
      "-f",
      lab.clusterfile({ hosts }, hook("slow", "pre-init-host", HANG)),
      "--yes",
      "--json",
      ...flags,
    ];
  };
  const sleepers = async () => Number(await lab.onHost(5, "pgrep -cxf 'sleep 7777' || true"));
  const hookHangs = () => eventually(async () => expect(await sleepers()).toBe(2));

  test("a hook that overruns its deadline is stopped with all its processes, and its host is put back", async () => {
    const { code, stdout } = await lab.slipway(...slowApply("--deadline", "pre-init-host=2s"));
    const { hosts } = JSON.parse(stdout);
    expect([code, hosts[0]]).toMatchObject([1, { rolledBack: true, problem: { code: "DEADLINE_EXCEEDED" } }]);
    expect(await sleepers()).toBe(0);
    await lab.expectAsBefore(5);
  });

  let cancelled: string;
  test("a second installation is refused by name, and Ctrl-C leaves no script running", async () => {
    const first = lab.daemon([...SLIPWAY, ...slowApply()]);
    await hookHangs();
    [, cancelled] = /Operation (\w+)/.exec(first.stderr);
    const second = await viaServices("scale-down", "--nodes", lab.address(2), "--yes");
    expect([second.code, second.stderr]).toEqual([3, expect.stringContaining(`busy with the operation ${cancelled}`)]);

    first.child.kill("SIGINT");
    expect((await first.ended)[0]).toBe(1);
    expect(JSON.parse(first.stdout).state).toBe("cancelled");
    expect(await sleepers()).toBe(0);
  });

  test("a reboot in mid-hook is reported, and the hook is not started again until the user says so", async () => {
    await lab.onHost(5, ": >/var/log/slow.log");
    const resumed = lab.daemon([...SLIPWAY, "op", "resume", cancelled, "--json"]);
    await hookHangs();
    await FAULTS["cut a host's power"].strike({ lab, host: 5 });
    await resumed.ended;
    expect(JSON.parse(resumed.stdout).hosts[0]).toMatchObject({ problem: { code: "OUTCOME_UNKNOWN" } });
    expect(await lab.onHost(5, "cat /var/log/slow.log")).toBe("begun\n");
  });

  test("with the journal lost in mid-join, another installation finishes the job, and the old plan is void", async () => {
    await lab.onHost(5, "touch /var/log/hurry; : >/var/log/slow.log");
    const first = lab.daemon([...SLIPWAY, ...slowApply()]);
    await first.prints("join-worker: started");
    await eventually(() => lab.onHost(5, "test -e /var/lib/slipway/kube"));
    first.child.kill("SIGKILL");
    await first.ended;

    await lab.succeeds(viaServices(...slowApply()));
    await lab.expectReadyNodes(1, 2, 3, 4, 5);
    expect(await lab.onHost(5, "cat /var/log/slow.log")).toBe("begun\n");
    const late = await lab.slipway("op", "resume", /Operation (\w+)/.exec(first.stderr)[1]);
    expect([late.code, late.stderr]).toEqual([3, expect.stringContaining("plan is out of date")]);
  });
});
