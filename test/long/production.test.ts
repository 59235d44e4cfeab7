import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { generateIdentity, identityToRecipient } from "age-encryption";
import { afterAll, beforeAll, expect, onTestFailed, test } from "vitest";
import { inOrder } from "../support/in-order.js";
import { startOidcProvider } from "../support/oidc.js";
import { describeInLab, eventually, RealLab } from "../support/real-lab.js";
import { signingKeys } from "../support/signing-keys.js";
import { BUSYBOX } from "../support/workloads.js";
import { CODE_BLOCK, read } from "../unit/docs/pages.js";

const VIRTUAL_IP = "198.18.0.5";
const MASTERS = [1, 2, 3];
const SLOW = { timeout: 30 * 60_000 };

const SHOP = {
  Kubefile: 'FROM scratch\nAPP shop local://shop.yaml.tmpl\nLAUNCH ["shop"]',
  "shop.yaml.tmpl": `
apiVersion: apps/v1
kind: Deployment
metadata: {name: shop}
spec:
  selector: {matchLabels: {app: shop}}
  template:
    metadata: {labels: {app: shop}}
    spec:
      securityContext: {runAsNonRoot: true, runAsUser: 1000, seccompProfile: {type: RuntimeDefault}}
      volumes: [{name: pages, emptyDir: {}}]
      containers:
        - name: main
          image: ${BUSYBOX}
          command: [sh, -c, "echo welcome >/pages/index.html; exec httpd -f -p 8080 -h /pages"]
          volumeMounts: [{name: pages, mountPath: /pages}]
          readinessProbe: {httpGet: {port: 8080}, timeoutSeconds: 5}
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
---
apiVersion: v1
kind: Service
metadata: {name: shop}
spec: {selector: {app: shop}, ports: [{port: 8080}]}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: shop}
spec:
  rules:
    - host: {{ .Host }}
      http:
        paths: [{path: /, pathType: Prefix, backend: {service: {name: shop, port: {number: 8080}}}}]
`,
};

/** The manual's Clusterfile, with this site's own values in place of the examples. */
function manualsClusterfile(values: Record<string, string>): string {
  const [, , text] = [...read("docs/how-to/production.md").matchAll(CODE_BLOCK)].find(([, kind]) => kind === "yaml");
  return Object.entries(values).reduce((file, [example, value]) => {
    expect(file).toContain(example);
    return file.replaceAll(example, () => value);
  }, text);
}

describeInLab("the manual's production cluster", () => {
  let lab: RealLab;
  let file: string;
  let provider: Awaited<ReturnType<typeof startOidcProvider>>;
  let asAnn: (...args: string[]) => Promise<string>;
  const onMasters = async (script) => (await Promise.all(MASTERS.map((each) => lab.onHost(each, script)))).join("");
  const sign = async ({ key }) => {
    for (const image of [lab.image, "shop:v1"]) await lab.outsideJson("image", "sign", image, "--key", key);
  };
  const explainFailure = () =>
    onTestFailed(async () => console.error(await lab.onHost(1, "kubectl get pods,events -A -o wide 2>&1; true")));

  beforeAll(async () => {
    lab = new RealLab();
    await lab.up(5, ["--addons", "traefik"]);
    await lab.build("shop:v1", SHOP);
    provider = await startOidcProvider(lab, { ann: ["platform"], bob: ["developers"] });
    writeFileSync(join(lab.home, "login-ca.crt"), provider.settings.ca);
    file = join(lab.home, "Clusterfile");
    const site = {
      "production:v1.34.3": lab.image,
      "user: root, pk: ~/.ssh/id_ed25519": `user: ${lab.ssh.user}, passwd: "${lab.ssh.passwd}"`,
      "192.0.2.": "198.18.0.",
      "login-ca.crt": join(lab.home, "login-ca.crt"),
      "https://login.example.com": provider.settings.issuer,
      "age1…": await identityToRecipient(await generateIdentity()),
    };
    writeFileSync(file, manualsClusterfile(site));
  });
  afterAll(() => lab.down());
  inOrder();

  test("images that another key signed are refused, and no host changes", async () => {
    const [release, other] = [signingKeys(lab.home), signingKeys(lab.home)];
    await sign(other);
    lab.env.SLIPWAY_TRUSTED_KEYS = release.pub;
    const { code, stdout } = await lab.slipway("apply", "-f", file, "--yes", "--json");
    expect([code, JSON.parse(stdout).error.problems[0].code]).toEqual([3, "UNTRUSTED_IMAGE"]);
    await lab.expectAsBefore(1, 2, 3, 4, 5);
    await sign(release);
  });

  test("one apply installs it, and a request reaches the app through Traefik at once", SLOW, async () => {
    explainFailure();
    await lab.json("validate", "-f", file, "--strict");
    await lab.json("apply", "-f", file, "--yes");
    await lab.useMaster(1);
    await lab.expectReadyNodes(1, 2, 3, 4, 5);
    for (const worker of lab.addresses(4, 5)) {
      // Traefik learns of a ready pod up to two seconds after Kubernetes does.
      const curl = ["curl", "-fsS", "--noproxy", "*", "--retry", "3", "--retry-all-errors"];
      expect(await lab.succeeds(lab.inside(...curl, "-H", "Host: shop.example.com", worker))).toBe("welcome\n");
    }
    expect(await lab.kubectl("logs", "-n", "traefik", "daemonset/traefik")).toContain('"GET / HTTP/1.1" 200');
  });

  test("kubectl logs in through the virtual IP with the provider's token, and has its group's role", async () => {
    const [ann, bob] = [await provider.kubectlAs("ann", VIRTUAL_IP), await provider.kubectlAs("bob", VIRTUAL_IP)];
    asAnn = (...args) => lab.succeeds(ann(...args));
    expect(await eventually(() => asAnn("auth", "whoami"))).toMatch(/oidc:ann.*oidc:platform/s);
    expect(await lab.succeeds(bob("get", "deployments", "-n", "shop", "-o", "name"))).toBe("deployment.apps/shop\n");
    expect((await bob("get", "secrets", "-n", "shop")).stderr).toContain("Forbidden");
    expect((await bob("get", "pods", "-n", "kube-system")).stderr).toContain("Forbidden");
  });

  test("a new Secret is unreadable in etcd's files, and its creation is in the audit log", async () => {
    await asAnn("create", "secret", "generic", "till", "-n", "shop", "--from-literal", "code=CANARY-secret");
    await asAnn("create", "configmap", "sign", "-n", "shop", "--from-literal", "text=CANARY-public");
    for (const number of MASTERS) {
      const found = () => lab.onHost(number, "grep -rahoE 'CANARY-(secret|public)' /var/lib/etcd/ | sort -u");
      await eventually(async () => expect(await found()).toBe("CANARY-public\n"));
    }
    const log = await onMasters("cat /var/log/kubernetes/audit/audit.log");
    expect(log).not.toMatch(new RegExp(`CANARY-secret|${btoa("CANARY-secret").slice(0, 16)}`));
    const events = log.split("\n").filter((line) => line.includes('"name":"till"'));
    expect(events.map((line) => JSON.parse(line))).toMatchObject([
      {
        verb: "create",
        user: { username: "oidc:ann" },
        objectRef: { resource: "secrets", namespace: "shop" },
        responseStatus: { code: 201 },
      },
    ]);
  });

  test("a pod that runs as root is refused", async () => {
    await expect(asAnn("run", "root", "-n", "shop", "--image", BUSYBOX)).rejects.toThrow(/violates PodSecurity/);
  });

  test("the manual's checks find nothing, and a second plan is empty", async () => {
    explainFailure();
    await lab.succeeds(lab.slipway("status", "--check"));
    await lab.succeeds(lab.slipway("security", "check", "--check"));
    await lab.succeeds(lab.slipway("plan", "-f", file, "--check"));
    expect(await lab.succeeds(lab.slipway("kubeconfig"))).toContain(`server: https://${VIRTUAL_IP}:6443`);
  });

  test("delete leaves every host as it was, apart from the snapshots", SLOW, async () => {
    await lab.json("delete", "--yes");
    await onMasters("rm -r /var/backups/etcd");
    await lab.expectAsBefore(1, 2, 3, 4, 5);
  });
});
