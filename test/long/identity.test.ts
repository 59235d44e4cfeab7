import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { OIDC_CA_FILE } from "../../lib/cluster/oidc.js";
import { inOrder } from "../support/in-order.js";
import { startOidcProvider } from "../support/oidc.js";
import { describeInLab, eventually, RealLab } from "../support/real-lab.js";
import { signingKeys } from "../support/signing-keys.js";

const PEOPLE = { ann: ["platform"], bob: ["developers"], eve: ["system:masters"] };
const SLOW = { timeout: 30 * 60_000 };
const BINDINGS = [
  { group: "platform", role: "cluster-admin" },
  { group: "developers", role: "edit", namespace: "shop" },
];

/** Gives `allowed`, or the API server's reason for refusing. */
async function outcomeOf(running) {
  const { code, stderr } = await running;
  return code === 0 ? "allowed" : (/Forbidden|Unauthorized|must be logged in/.exec(stderr)?.[0] ?? stderr);
}
const UNKNOWN = /^(Unauthorized|must be logged in)$/;
const isLetIn = (kubectl) => eventually(async () => expect(await outcomeOf(kubectl("get", "nodes"))).toBe("allowed"));

async function applies(lab, spec) {
  const file = lab.fileOf([1], [], spec);
  await lab.json("apply", "-f", file, "--yes");
  expect(await lab.json("plan", "-f", file)).toMatchObject({ changes: [], steps: [] });
  await lab.useMaster(1);
}

describeInLab("who may call a cluster's API", () => {
  let lab: RealLab;
  let first: Awaited<ReturnType<typeof startOidcProvider>>;
  let second: typeof first;
  const bindings = () => lab.kubectl("get", "clusterrolebindings,rolebindings", "-Al", "slipway.io/oidc", "-o", "name");

  beforeAll(async () => {
    lab = new RealLab();
    await lab.up(1);
    [first, second] = await Promise.all([9443, 9444].map((port) => startOidcProvider(lab, PEOPLE, port)));
  });
  afterAll(() => lab.down());
  inOrder();

  test("one file gives a provider's groups their roles, and nobody else anything", async () => {
    await applies(lab, { api: { oidc: { ...first.settings, bindings: BINDINGS } } });
    const [ann, bob, eve] = await Promise.all(Object.keys(PEOPLE).map((name) => first.kubectlAs(name, lab.address(1))));
    await isLetIn(ann);
    expect(JSON.parse(await lab.succeeds(ann("auth", "whoami", "-o", "json"))).status.userInfo).toMatchObject({
      username: "oidc:ann",
      groups: ["oidc:platform", "system:authenticated"],
    });
    expect(await outcomeOf(bob("-n", "shop", "create", "configmap", "own"))).toBe("allowed");
    expect(await outcomeOf(bob("-n", "default", "get", "pods"))).toBe("Forbidden");
    expect(await outcomeOf(eve("get", "nodes"))).toBe("Forbidden");
    const ofOtherClient = await first.kubectlAs("ann", lab.address(1), "another-client");
    expect(await outcomeOf(ofOtherClient("get", "nodes"))).toMatch(UNKNOWN);
  });

  test("a kubeconfig has the role and the namespace that were asked for, until it is revoked", async () => {
    const file = join(lab.home, "contexts");
    const issue = async (...flags) => {
      const { context } = await lab.json("kubeconfig", "--to", file, ...flags);
      const own = ["--kubeconfig", file, "--context", context, "--cache-dir", join(lab.home, "kubectl")];
      return (...args) => outcomeOf(lab.inside(lab.tools.kubectl, ...own, ...args));
    };
    const [admin, viewer] = [await issue(), await issue("--role", "view")];
    const editor = await issue("--role", "edit", "--namespace", "shop");
    expect([await viewer("get", "pods", "-A"), await viewer("get", "secrets")]).toEqual(["allowed", "Forbidden"]);
    expect([await editor("get", "secrets"), await editor("get", "pods", "-A")]).toEqual(["allowed", "Forbidden"]);
    expect(await admin("get", "secrets", "-A")).toBe("allowed");
    expect(await lab.slipway("kubeconfig", "--role", "veiw")).toMatchObject({
      stdout: "",
      stderr: expect.stringContaining("no ClusterRole veiw"),
    });

    // Whoever may edit the namespace's bindings must not get a certificate for another group by that.
    const binding = (
      await lab.kubectl("-n", "shop", "get", "rolebindings", "-l", "slipway.io/caller", "-o", "name")
    ).trim();
    const subjects = [{ kind: "Group", name: "system:masters" }];
    await lab.kubectl("-n", "shop", "patch", binding, "--type=merge", "-p", JSON.stringify({ subjects }));
    await issue("--role", "edit", "--namespace", "shop");
    expect([await editor("get", "secrets"), await editor("get", "nodes")]).toEqual(["allowed", "Forbidden"]);

    const { caller, role } = (await lab.json("audit")).findLast(({ type }) => type.endsWith("kubeconfig-read")).data;
    expect(role).toBe("edit");
    await lab.json("access", "remove", caller);
    for (const kubectl of [admin, viewer, editor]) expect(await kubectl("get", "pods")).toBe("Forbidden");
  });

  test("a binding that was deleted is drift, and one that leaves the file is revoked, with no restart", async () => {
    await lab.kubectl("delete", "clusterrolebindings", "-l", "slipway.io/oidc");
    const { drift } = JSON.parse((await lab.slipway("status", "--json")).stdout);
    expect(drift).toMatchObject([{ action: "grant-role", detail: expect.stringContaining("oidc:platform") }]);
    const before = await lab.processes(1);
    await applies(lab, { api: { oidc: { ...first.settings, bindings: BINDINGS.slice(0, 1) } } });
    expect(await lab.processes(1)).toBe(before);
    const [ann, bob] = await Promise.all(["ann", "bob"].map((name) => first.kubectlAs(name, lab.address(1))));
    expect(await outcomeOf(ann("get", "nodes"))).toBe("allowed");
    expect(await outcomeOf(bob("-n", "shop", "get", "pods"))).toBe("Forbidden");
  });

  test("another provider, with another CA and other claims, replaces the first", async () => {
    const caFile = join(lab.home, "login-ca.crt");
    const { ca, ...settings } = second.settings;
    writeFileSync(caFile, ca);
    const names = { usernameClaim: "email", usernamePrefix: "staff/", requiredClaim: "sub=bob" };
    const oidc = { ...settings, caFile, ...names, bindings: [{ user: "bob@example.com", role: "cluster-admin" }] };
    await applies(lab, { api: { oidc } });
    await isLetIn(await second.kubectlAs("bob", lab.address(1)));
    for (const provider of [first, second])
      expect(await outcomeOf((await provider.kubectlAs("ann", lab.address(1)))("get", "nodes"))).toMatch(UNKNOWN);
    const exported = join(lab.home, "exported");
    const login = `  ssh:\n    passwd: ${JSON.stringify(lab.ssh.passwd)}\n`;
    writeFileSync(exported, (await lab.succeeds(lab.slipway("clusterfile"))).replace("  ssh:\n", login));
    expect(await lab.json("plan", "-f", exported)).toMatchObject({ changes: [] });
  });

  test("without the section, the flags, the CA and the bindings go", async () => {
    await applies(lab, {});
    expect(await outcomeOf((await second.kubectlAs("bob", lab.address(1)))("get", "nodes"))).toMatch(UNKNOWN);
    expect(await bindings()).toBe("");
    expect(await lab.onHost(1, "pgrep -a kube-apiserver; ls /etc/kubernetes/pki")).not.toContain("oidc");
  });
});

describeInLab("the oldest Kubernetes", () => {
  let lab: RealLab;
  afterAll(() => lab.down());

  test("a running cluster gets a provider together with a new image, once that is signed", SLOW, async () => {
    lab = new RealLab("debian12");
    await lab.up(1, ["--kubernetes", "1.22.4"]);
    const provider = await startOidcProvider(lab, PEOPLE);
    const keys = signingKeys(lab.home);
    lab.env.SLIPWAY_TRUSTED_KEYS = keys.pub;
    const isRefusedUntilSigned = async (image) => {
      const refusal = { code: 3, stderr: expect.stringContaining("is not signed") };
      expect(await lab.slipway("apply", "-f", lab.fileOf([1], [], { image }), "--yes")).toMatchObject(refusal);
      if (image === lab.image) await lab.expectAsBefore(1);
      await lab.json("image", "sign", image, "--key", keys.key);
    };
    await isRefusedUntilSigned(lab.image);
    await applies(lab, {});
    await lab.build("newer:v1", { Kubefile: `FROM ${lab.image}\nLABEL edition=2\n` });
    await isRefusedUntilSigned("newer:v1");
    await applies(lab, { image: "newer:v1", api: { oidc: { ...provider.settings, bindings: BINDINGS } } });
    await isLetIn(await provider.kubectlAs("ann", lab.address(1)));
    expect(await lab.onHost(1, `stat -c %a ${OIDC_CA_FILE}`)).toBe("600\n");
    // The keys that signed the image are gone, and that must not keep a cluster alive.
    lab.env.SLIPWAY_TRUSTED_KEYS = signingKeys(lab.home).pub;
    await lab.json("delete", "--yes");
    await lab.expectAsBefore(1);
  });
});
