import { afterAll, afterEach, beforeAll, expect, test } from "vitest";
import { eventually } from "../service/cli/slipway-process.js";
import { BareApiServer } from "../support/bare-api-server.js";
import { BareStoraged } from "../support/nebula/bare-storaged.js";
import { ACROSS_ZONES, FAILED } from "../support/nebula/meta-model.js";
import { holdJob, release } from "../support/nebula/mishaps.js";
import { installCrd, StandInOperator } from "../support/nebula/stand-in-operator.js";
import { SET } from "../support/nebula/storaged.js";
import { describeInLab } from "../support/real-lab.js";
import { selfSigned } from "../support/self-signed.js";

describeInLab("a NebulaCluster on a real API server, with a stand-in for its operator", () => {
  let api: BareApiServer;
  beforeAll(async () => {
    api = await new BareApiServer().start();
    await installCrd(api);
  });
  afterAll(() => api.stop());
  afterEach(() => {
    api.intercept = () => undefined;
  });

  async function operated(replicas, { edit = (_set) => undefined, tls = undefined } = {}) {
    const storaged = new BareStoraged(api);
    const operator = new StandInOperator(storaged);
    await storaged.up(replicas, { tls, edit: (set) => operator.own(set).then(() => edit(set)) });
    await storaged.suffer({});
    return { storaged, operator };
  }

  test("3 to 5 to 3: only the resource's spec is written, and success waits for the pods", async () => {
    const { storaged, operator } = await operated(3);
    const writes = [];
    api.intercept = (method, path, body) =>
      void (method === "GET" || path.includes("/leases") || writes.push([path, JSON.parse(body)]));
    await storaged.ends(
      storaged.start(
        "storage",
        "scale",
        `${storaged.namespace}/graph`,
        "--replicas",
        "5",
        "--balance",
        "--yes",
        "--json",
      ),
    );
    await eventually(() => storaged.expectBalanced(5));

    operator.isLate = true;
    expect(await storaged.fails(1, 3, "--delete-claims", "--stall-timeout", "4s")).toMatchObject({
      code: "OPERATOR_STALLED",
      message: expect.stringContaining("Running; 3 of 5 pods"),
    });
    operator.isLate = false;
    await storaged.scale(3, "--delete-claims");
    await storaged.expectBalanced(3);
    const metadata = { resourceVersion: expect.any(String) };
    expect(writes).toEqual(
      [{ replicas: 5, enableAutoBalance: true }, { replicas: 3 }].map((own) => [
        operator.path,
        { metadata, spec: { storaged: own } },
      ]),
    );
    expect(storaged.metad.writes).toEqual([]);
    expect((await storaged.scale(3)).plan.steps).toEqual([]);
  });

  test("what the operator would get wrong is refused before anything changes", async () => {
    const { storaged, operator } = await operated(5);
    const refusal = async (...args) => (await storaged.refuses(3, ...args)).code;
    expect(await refusal(2, "--delete-claims")).toBe("BELOW_REPLICA_FACTOR");
    expect(await refusal(4)).toBe("CLAIMS_WOULD_GO");
    const job = Object.assign(storaged.metad.addJob(1, ACROSS_ZONES), { status: FAILED });
    expect(await storaged.refuses(3, 4, "--delete-claims")).toMatchObject({
      message: `the space people has the data job ${job.id}, which has failed`,
    });
    for (const name of ["people", "città", "roads"]) storaged.metad.dropSpace(name);
    await storaged.suffer({ 4: "missing" });
    expect(await refusal(4, "--delete-claims")).toBe("OPERATOR_WOULD_SKIP");
    await operator.patch({ metadata: { annotations: { "nebula-graph.io/ha-mode": "true" } } });
    await storaged.suffer({});
    expect(await refusal(2, "--delete-claims")).toBe("OPERATOR_HA_MODE");
    const claims = storaged.core("persistentvolumeclaims");
    const metadata = {
      name: `data-${SET}-5`,
      annotations: { "nebula-graph.io/pvc-defer-deleting": "2026-01-01T00:00:00Z" },
    };
    await api.call("POST", claims, { metadata, spec: (await api.list(claims))[0].spec });
    expect(await refusal(6)).toBe("CLAIM_MARKED");
    storaged.metad.addHosts([storaged.host(5)]);
    expect(await refusal(7)).toBe("STORAGE_HOSTS_DIFFER");
  });

  test("an operator at work is never given another target, but is followed after a cancel", async () => {
    const { storaged } = await operated(5);
    const [holding, running] = [holdJob(storaged, 1), storaged.begin(3, "--delete-claims")];
    await holding;
    running.pressCtrlC();
    expect([(await storaged.ends(running, 1)).state, storaged.metad.writes]).toEqual(["cancelled", []]);
    expect(await storaged.refuses(3, 6)).toMatchObject({
      code: "OPERATOR_BUSY",
      message: expect.stringContaining("drained people"),
    });
    const following = storaged.begin(3, "--delete-claims");
    await following.prints("in città");
    release(storaged);
    await storaged.ends(following);
    await storaged.expectBalanced(3);
  });

  test("the result is verified through metad, over TLS with the resource's own certificates", async () => {
    const { cert, key } = selfSigned("metad.example.com");
    const edit = ({ spec }) => spec.template.spec.containers[0].args.push("--enable_meta_ssl=true");
    const { storaged, operator } = await operated(4, { edit, tls: { cert, key, ca: cert, requestCert: true } });
    expect(await storaged.refuses(2, 3, "--delete-claims")).toMatchObject({ code: "METAD_NEEDS_TLS" });
    await api.call("POST", storaged.core("secrets"), {
      metadata: { name: "tls" },
      stringData: { "ca.crt": cert, "tls.crt": cert, "tls.key": key },
    });
    await operator.patch({
      spec: { sslCerts: { caSecret: "tls", clientSecret: "tls", serverName: "metad.example.com" } },
    });
    await storaged.suffer({});
    operator.forgetsToDrop = true;
    expect(await storaged.fails(1, 3, "--delete-claims")).toMatchObject({
      phase: "storage-verify",
      message: `the database still has ${SET}-3`,
    });
  });

  test("an operator whose CRD has no record of drained spaces is refused", async () => {
    const { storaged } = await operated(4);
    const path = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/nebulaclusters.apps.nebula-graph.io";
    const crd = await api.call("GET", path);
    const object = (properties) => ({ type: "object", "x-kubernetes-preserve-unknown-fields": true, properties });
    crd.spec.versions[0].schema.openAPIV3Schema = object({
      status: object({ storaged: object({ phase: { type: "string" } }) }),
    });
    await api.call("PUT", path, crd);
    expect(await storaged.refuses(3, 3, "--delete-claims")).toMatchObject({ code: "OPERATOR_TOO_OLD" });
  });
});
