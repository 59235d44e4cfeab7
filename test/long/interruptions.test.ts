import { afterAll, beforeAll, test } from "vitest";
import { FaultDrill, WORKFLOWS } from "../support/fault-drill.js";
import { FAULTS } from "../support/faults.js";
import { inOrder } from "../support/in-order.js";
import { LabServices } from "../support/lab-services.js";
import { describeInLab, RealLab } from "../support/real-lab.js";
import { seeded } from "../support/seeded.js";

describeInLab("interrupted operations on real hosts", () => {
  let lab: RealLab;
  let services: LabServices;
  let drill: FaultDrill;
  beforeAll(async () => {
    lab = new RealLab();
    await lab.up(4);
    services = await new LabServices(lab).up();
    drill = new FaultDrill(lab, services);
  });
  afterAll(() => lab.down());
  inOrder();

  // The embedded CLI and the services share no NATS, so they are two installations.
  const viaServices = (...args) => lab.slipway(...services.flags, ...args);

  test("an install whose CLI is killed during kubeadm init is finished by the same command", async () => {
    await drill.run("install", FAULTS["kill the CLI"], seeded(""), { host: 1, phase: "init", waitMs: 5_000 });
  });

  test("a scale-up goes on by itself after its host agent is killed in mid-hook", async () => {
    await lab.succeeds(viaServices("apply", "-f", drill.fileFor(WORKFLOWS.install), "--yes"));
    const strike = async () => {
      await services.kill("host-agent");
      await services.start("host-agent");
    };
    await drill.run("scale-up", { strike }, seeded(""), { host: 4, phase: "pre-init-host", waitMs: 700 });
  });
});
