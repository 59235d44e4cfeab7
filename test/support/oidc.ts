import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { GATEWAY } from "../../deploy/lab/hosts/switch.js";
import { createAuthority, issueCertificate } from "../../lib/cluster/issue-certificate.js";
import { packagePath } from "../../lib/package-path.js";
import type { RealLab } from "./real-lab.js";

const CLIENT_ID = "kubernetes";

/**
 * Runs the real `oidc-provider` at the lab's gateway, with a CA of its own, until the lab's daemons are stopped.
 * `people` gives each user's groups. A user's `sub` is the name, and the `email` is NAME@example.com.
 */
export async function startOidcProvider(lab: RealLab, people: Record<string, string[]>, port = 9443) {
  const issuer = `https://${GATEWAY}:${port}`;
  const authority = await createAuthority(`login ${port}`, "example");
  const served = await issueCertificate(authority, { commonName: "login", names: [GATEWAY], lifetimeSeconds: 86_400 });
  const [file, ca] = [join(lab.home, `oidc-${port}.json`), authority.certificate];
  const clientIds = [CLIENT_ID, "another-client"];
  writeFileSync(file, JSON.stringify({ issuer, ca, ...served, people, clientIds, redirect: "https://client.test/" }));
  await lab.daemon([process.execPath, packagePath("test/support/oidc-provider.mjs"), file]).prints("listening");

  const tokenOf = (user: string, clientId = CLIENT_ID): Promise<string> =>
    lab.succeeds(lab.inside(process.execPath, packagePath("test/support/oidc-login.mjs"), file, user, clientId));
  return {
    /** The fields of spec.api.oidc that name this provider. */
    settings: { issuer, clientId: CLIENT_ID, ca },
    tokenOf,
    /** Logs in, and returns a kubectl that has nothing but the token. It takes the cluster's CA from `lab.master`. */
    async kubectlAs(user: string, address: string, clientId = CLIENT_ID) {
      const clusterCa = join(lab.home, "cluster-ca.crt");
      writeFileSync(clusterCa, await lab.onHost(lab.master, "cat /etc/kubernetes/pki/ca.crt"));
      const flags = [
        ...[
          "--kubeconfig",
          "/dev/null",
          "--cache-dir",
          join(lab.home, "kubectl"),
          "--server",
          `https://${address}:6443`,
        ],
        ...["--certificate-authority", clusterCa, "--token", await tokenOf(user, clientId)],
      ];
      return (...args: string[]) => lab.inside(lab.tools.kubectl, ...flags, ...args);
    },
  };
}
