import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { inOrder } from "../support/in-order.js";
import { describeInLab, hook, RealLab } from "../support/real-lab.js";

// This runs just before kubeadm, a moment after Docker has started and the registry's name was added to /etc/hosts.
const DOCKER_KNOWS_REGISTRY = hook(
  "docker-knows-registry",
  "PreInit",
  "if docker pull sea.hub:5000/absent 2>&1 | grep 'lookup sea.hub'; then exit 1; fi",
);

// test/lab/cluster-life has the newest Kubernetes.
describeInLab("other container runtimes, and the oldest Kubernetes", () => {
  describe.each([
    ["docker", "1.23.6", ["--docker"]],
    ["containerd", "1.22.4", []],
    // The oldest version whose masters join in two halves.
    ["containerd", "1.29.4", []],
  ])("%s with %s", (runtime, version, flags) => {
    let lab: RealLab;
    beforeAll(async () => {
      lab = new RealLab("debian12");
      await lab.up(3, ["--kubernetes", version, ...flags]);
    });
    afterAll(() => lab.down());
    inOrder();

    /** This kubeadm would give them one year. */
    async function expectLongLived(...masters) {
      for (const master of masters) {
        const table = await lab.onHost(master, "kubeadm certs check-expiration");
        const timesLeft = table.match(/(?<= UTC +)\S+/g);
        expect(timesLeft.length).toBeGreaterThanOrEqual(13);
        expect(timesLeft.filter((time) => !/^\d+y$/.test(time))).toEqual([]);
        const served = `openssl s_client -connect ${lab.address(master)}:$port </dev/null 2>/dev/null`;
        await lab.onHost(
          master,
          `set -e; for port in 6443 2379; do ${served} | openssl x509 -noout -checkend 70000000; done`,
        );
      }
    }

    test("it installs, pulling from a registry with a password", async () => {
      const registry = { localRegistry: { username: "ops", password: "s3cret: $x" } };
      const hooks = runtime === "docker" ? [DOCKER_KNOWS_REGISTRY] : [];
      await lab.json("apply", "-f", lab.fileOf([1, 3], [2], { registry }, ...hooks), "--yes");
      await lab.useMaster(1);
      await lab.expectReadyNodes(1, 2, 3);
      await expectLongLived(1, 3);
      expect((await lab.nodes()).host2.status.nodeInfo).toMatchObject({
        kubeletVersion: `v${version}`,
        containerRuntimeVersion: expect.stringMatching(`^${runtime}://`),
      });
      await lab.expectPodNetwork(2);
      expect(await lab.json("status")).toMatchObject({ problems: [], drift: [] });
    });

    test("a master is removed and added again, and a worker removed", async () => {
      await lab.json("scale-down", "--masters", lab.address(3), "--yes");
      await lab.json("scale-up", "--masters", lab.address(3), "--yes");
      await lab.expectEtcdMembers(1, 3);
      await expectLongLived(3);
      await lab.json("scale-down", "--nodes", lab.address(2), "--yes");
      await lab.expectReadyNodes(1, 3);
      await lab.expectAsBefore(2);
    });

    test("a backup is restored", async () => {
      await lab.json("scale-down", "--masters", lab.address(3), "--yes");
      await lab.json("backup", "--unencrypted", "--to", join(lab.home, "backup"));
      await lab.kubectl("create", "namespace", "later");
      await lab.json("restore", "--from", join(lab.home, "backup"), "--yes");
      await lab.useMaster(1);
      expect(await lab.kubectl("get", "namespaces")).not.toContain("later");
      await expectLongLived(1);
    });

    test("delete leaves the hosts as they were", async () => {
      await lab.json("delete", "--yes");
      await lab.expectAsBefore(1, 2, 3);
    });
  });
});
