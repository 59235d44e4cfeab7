import { writeFileSync } from "node:fs";
import { expect, test } from "vitest";
import * as codecs from "../../../lib/contracts/codecs.js";
import { signImage } from "../../../lib/images/signatures.js";
import { requireTrustToResume } from "../../../services/orchestrator/engine/image-trust.js";
import { Journal } from "../../../services/orchestrator/engine/journal/journal.js";
import { signingKeys } from "../../support/signing-keys.js";
import { at } from "../../unit/services/orchestrator/plan/model-cluster.js";
import { clusterfile, modelledCluster } from "./modelled-cluster.js";

test("with trusted keys, an image that was stored before reaches no host, and hosts can still leave", async () => {
  const { context, api, model } = await modelledCluster();
  const { settings, vault } = context;
  const [ours, theirs] = [signingKeys(settings.home), signingKeys(settings.home)];
  const sign = async (name, { privateKey }) => {
    const signature = signImage(privateKey, (await api.images.getImage({ name })).image);
    await api.images.addImageSignature({ name, signature });
  };
  const outcomeOf = (request) =>
    api.clusters.plan(request).then(
      ({ plan }) =>
        plan.warnings.some(({ code }) => /^(UNTRUSTED_IMAGE|INVALID_KEY)$/.test(code)) ? "warned" : "planned",
      ({ problems }) => problems[0].code,
    );
  const outcomesOf = (...requests) => Promise.all(requests.map(outcomeOf)).then((all) => [...new Set(all)]);

  settings.trustedKeys = ours.pub;
  await sign("k:1", theirs);
  await expect(api.clusters.apply({ clusterfile: clusterfile() })).rejects.toThrow("not signed by any of the trusted");
  expect((await api.operations.listOperations({})).operations).toEqual([]);

  settings.trustedKeys = "";
  const { id } = (await api.clusters.apply({ clusterfile: clusterfile() })).operation;
  for await (const _event of api.operations.watchOperation({ id }));
  const { plan } = await Journal.load(context, id);
  model.recipe = await vault.get(codecs.recipeCodec, plan.recipeRef);
  model.run({ plan, hostsToRecord: (await vault.get(codecs.clusterSpecCodec, plan.specRef)).hosts });

  settings.trustedKeys = ours.pub;
  const bringing = [
    { apply: { clusterfile: clusterfile() } },
    { apply: { clusterfile: clusterfile({ node: [4, 6] }), allowRemoval: true } },
    { scaleUp: { nodes: [at(6)] } },
    { surge: {} },
    { upgrade: { image: "k:2" } },
    { launchApps: { image: "app:1" } },
    { apply: { clusterfile: clusterfile({ image: "app:1" }) } },
  ];
  const removing = [
    { scaleDown: { nodes: [at(5)] } },
    { apply: { clusterfile: clusterfile({ node: [4] }), allowRemoval: true } },
    { deleteCluster: {} },
    { deleteCluster: { clusterfile: clusterfile({ image: "k:2" }) } },
  ];
  expect(await outcomesOf(...bringing)).toEqual(["UNTRUSTED_IMAGE"]);
  expect(await outcomesOf(...removing, { renewCertificates: {} })).toEqual(["warned"]);
  await expect(requireTrustToResume(context, plan)).rejects.toThrow("not signed by any");

  await sign("k:1", ours);
  const file = JSON.parse(clusterfile().text);
  const text = JSON.stringify({ ...file, spec: { ...file.spec, apps: [{ image: "app:1" }] } });
  const listingApp = { apply: { clusterfile: { text } } };
  await expect(api.clusters.plan(listingApp)).rejects.toThrow(/app:1 .* is not signed/);
  for (const name of ["k:2", "app:1"]) await sign(name, ours);
  expect(await outcomesOf(...bringing, ...removing, listingApp)).toEqual(["planned"]);
  await requireTrustToResume(context, plan);
  await api.images.removeImage({ name: "k:1", force: true });
  expect(await outcomeOf({ scaleUp: { nodes: [at(6)] } })).toBe("planned");

  writeFileSync(ours.pub, "");
  expect(await outcomeOf({ scaleUp: { nodes: [at(6)] } })).toBe("INVALID_KEY");
  expect(await outcomesOf({ deleteCluster: {} }, { scaleDown: { nodes: [at(5)] } })).toEqual(["warned"]);
});
