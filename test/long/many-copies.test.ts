import { afterAll, beforeAll, expect, test } from "vitest";
import { FaultDrill } from "../support/fault-drill.js";
import { inOrder } from "../support/in-order.js";
import { LabServices } from "../support/lab-services.js";
import { describeInLab, RealLab } from "../support/real-lab.js";
import { seeded } from "../support/seeded.js";

describeInLab("three nats-servers, two orchestrators and three host agents", () => {
  let lab: RealLab;
  let services: LabServices;
  let drill: FaultDrill;
  beforeAll(async () => {
    lab = new RealLab();
    await lab.up(4);
    services = await new LabServices(lab, { "nats-server": 3, orchestrator: 2, "host-agent": 3 }).up();
    drill = new FaultDrill(lab, services);
  });
  afterAll(() => lab.down());
  inOrder();

  const audit = ({ id }) => lab.json(...services.flags, "audit", "--operation", id);

  test("copies that get SIGTERM finish their steps, and the others carry on", async () => {
    const strike = async () => {
      const codes = [services.kill("orchestrator", 0, "SIGTERM"), services.kill("host-agent", 0, "SIGTERM")];
      expect(await Promise.all(codes)).toEqual([0, 0]);
    };
    const [operation] = await drill.run("install", { strike }, seeded(""), { host: 1, phase: "rootfs", waitMs: 500 });
    const started = (await audit(operation)).filter(({ type }) => type === "io.slipway.step-started");
    expect(started).toHaveLength(operation.plan.steps.length);
    await Promise.all([services.start("orchestrator", 0), services.start("host-agent", 0)]);
  });

  test("killing one of each during a scale-up loses nothing, and the agents share the work", async () => {
    const leadsJournal = /new stream leader for '.G > SLIPWAY_JOURNAL'/;
    const strike = async () => {
      const nats = [0, 1, 2].findIndex((copy) => leadsJournal.test(services.get("nats-server", copy).stderr));
      expect(nats, "the server that leads the journal").not.toBe(-1);
      await Promise.all([
        services.kill("nats-server", nats),
        services.kill("orchestrator", 0),
        services.kill("host-agent", 1),
      ]);
    };
    const moment = { host: 4, phase: "pre-init-host", waitMs: 500 };
    const [operation] = await drill.run("scale-up", { strike }, seeded(""), moment);

    const events = await audit(operation);
    const of = (name) => events.filter(({ type }) => type === `io.slipway.${name}`).map(({ data }) => data);
    expect(of("resumed").length).toBeGreaterThan(0);
    expect(of("step-succeeded")).toHaveLength(operation.plan.steps.length);
    const agents = of("step-succeeded").flatMap(({ worker }) => (worker.startsWith("host-agent") ? worker : []));
    console.log(
      `steps by agent: ${[...new Set(agents)].map((agent) => agents.filter((each) => each === agent).length)}`,
    );
    expect(new Set(agents).size).toBeGreaterThanOrEqual(2);
  });
});
