import { mkdtempSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, afterEach, beforeAll, expect, test } from "vitest";
import { locateNatsServer } from "../../lib/download/locate-nats-server.js";
import { describeWithEarlierRelease, earlierInstallation, type Installation } from "../support/earlier-release.js";
import { inOrder } from "../support/in-order.js";
import { eventually, RealLab, SLIPWAY } from "../support/real-lab.js";

describeWithEarlierRelease("the kubeconfigs of callers who are removed", () => {
  let lab: RealLab;
  let today: Installation;
  let clusterfile: string;
  const issuedEarlier: Record<string, string> = {};

  const serve = ({ argv }) => lab.daemon([...argv, "serve", "all"]).prints('"msg":"ready"');
  const add = async (installation, name, role = "administer") =>
    (await installation.json("access", "add", name, "--role", role)).token;
  /** Gives the path of a kubeconfig that a caller has fetched over the network. */
  async function fetchKubeconfig(env, ...flags) {
    const file = join(mkdtempSync(join(lab.home, "caller-")), "kubeconfig");
    writeFileSync(file, await lab.succeeds(lab.inside("env", ...env, ...SLIPWAY, "kubeconfig", ...flags)));
    return file;
  }
  const withToken = (token) => ["SLIPWAY_SERVER=127.0.0.1:7420", `SLIPWAY_TOKEN=${token}`];
  async function accessBy(kubeconfig) {
    const flags = ["--kubeconfig", kubeconfig, "--cache-dir", join(lab.home, "kubectl")];
    const { code, stderr } = await lab.inside(lab.tools.kubectl, ...flags, "get", "secrets", "-A");
    return code === 0 ? "allowed" : (/Forbidden/.exec(stderr)?.[0] ?? stderr);
  }

  beforeAll(async () => {
    lab = new RealLab("debian12");
    await lab.up(1);
    const installations = await earlierInstallation(lab);
    const { earlier } = installations;
    ({ today } = installations);
    clusterfile = lab.fileOf([1], []);
    await earlier.json("apply", "-f", clusterfile, "--yes");
    await serve(earlier);
    for (const name of ["leaver", "left-before", "unreached"])
      issuedEarlier[name] = await fetchKubeconfig(withToken(await add(earlier, name)));
    await earlier.json("access", "remove", "left-before");
    await lab.stopDaemons();
    for (const file of Object.values(issuedEarlier)) expect(await accessBy(file)).toBe("allowed");
  });
  afterEach(() => lab.stopDaemons());
  afterAll(() => lab.down());
  inOrder();

  test.each(["leaver", "left-before"])("those that the earlier release gave to %s end, and no others", async (name) => {
    expect(await today.json("access", "remove", name)).toEqual({
      name,
      clusters: [{ cluster: "lab", revoked: true, problems: [] }],
    });
    expect([await accessBy(issuedEarlier[name]), await accessBy(issuedEarlier.unreached)]).toEqual([
      "Forbidden",
      "allowed",
    ]);
  });

  test("a cluster out of reach fails the command, and a server revokes them once it is back", async () => {
    await lab.onHost(1, "mv /etc/kubernetes/admin.conf /root/admin.conf");
    const removal = await today.slipway("access", "remove", "unreached");
    await lab.onHost(1, "mv /root/admin.conf /etc/kubernetes/admin.conf");
    expect(removal).toMatchObject({
      code: 1,
      stderr: expect.stringContaining("kubeconfigs of unreached may still work in lab"),
    });
    expect(await accessBy(issuedEarlier.unreached)).toBe("allowed");
    await serve(today);
    await eventually(async () => expect(await accessBy(issuedEarlier.unreached)).toBe("Forbidden"));
  });

  test("a name that is added again gets working ones and revives none; a lesser role ends them", async () => {
    await serve(today);
    const fresh = await fetchKubeconfig(withToken(await add(today, "leaver")));
    await add(today, "leaver");
    expect([await accessBy(fresh), await accessBy(issuedEarlier.leaver)]).toEqual(["allowed", "Forbidden"]);
    await add(today, "leaver", "view");
    expect(await accessBy(fresh)).toBe("Forbidden");
  });

  test("a server, which plans in a job process, makes the plan that embedded mode does", async () => {
    const embedded = await today.json("plan", "-f", clusterfile);
    await serve(today);
    expect(await today.json("plan", "-f", clusterfile)).toEqual(embedded);
    await today.json("apply", "-f", clusterfile, "--yes");
  });

  test("in a deployment, one for a cluster that is not on record is reported, and ends with the cluster's file", async () => {
    const at = (...parts) => join(lab.home, "credentials", ...parts);
    const [control, admin] = ["control", "admin"].map((role) => at(role, "slipway.settings.json"));
    await lab.outsideJson("credentials", "--to", at(), "--control", "localhost", "--nats", "localhost");
    const nats = [
      await locateNatsServer("", () => undefined),
      "--config",
      "nats.conf",
      "--store_dir",
      at("..", "store"),
    ];
    await lab.daemon(["env", "-C", at("nats"), ...nats]).prints("Server is ready");
    await serve({ argv: ["env", `SLIPWAY_CONFIG=${control}`, ...SLIPWAY] });
    const kubeconfig = await fetchKubeconfig([`SLIPWAY_CONFIG=${admin}`], "-f", clusterfile);

    const remove = (...flags) => lab.slipway("access", "remove", "admin", "--config", control, ...flags);
    expect(await remove()).toMatchObject({ code: 1, stderr: expect.stringContaining("no record of that cluster") });
    expect(await accessBy(kubeconfig)).toBe("allowed");
    await lab.succeeds(remove("-f", clusterfile));
    expect(await accessBy(kubeconfig)).toBe("Forbidden");
    await lab.succeeds(remove());
  });
});
