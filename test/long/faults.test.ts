import { afterAll, beforeAll, describe, test } from "vitest";
import { FaultDrill, WORKFLOWS } from "../support/fault-drill.js";
import { FAULTS } from "../support/faults.js";
import { inOrder } from "../support/in-order.js";
import { LabServices } from "../support/lab-services.js";
import { describeInLab, RealLab } from "../support/real-lab.js";
import { SEED, seeded } from "../support/seeded.js";

describeInLab(`faults on real clusters, with the seed "${SEED}"`, () => {
  describe.each(Object.entries(FAULTS))("%s", (name, fault) => {
    let lab: RealLab;
    let drill: FaultDrill;
    beforeAll(async () => {
      lab = new RealLab();
      await lab.up(4);
      drill = new FaultDrill(lab, fault.embedded ? undefined : await new LabServices(lab).up());
    });
    afterAll(() => lab.down());
    inOrder();

    test.each(Object.keys(WORKFLOWS))("during %s", async (workflow) => {
      await drill.run(workflow, fault, seeded(`${name} ${workflow}`));
    });
  });
});
