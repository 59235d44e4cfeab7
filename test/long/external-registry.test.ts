import { hashSync } from "bcryptjs";
import { afterAll, beforeAll, expect, test } from "vitest";
import { inOrder } from "../support/in-order.js";
import { describeInLab, RealLab } from "../support/real-lab.js";

describeInLab("a registry of the user's own, on real hosts", () => {
  let lab: RealLab;
  let ca: string;
  const PASSWORD = `p@ss "w0rd $HOME`;
  const fileOf = (more) =>
    lab.fileOf([1], [2], {
      hostAliases: [{ ip: lab.address(3), hostnames: ["hub.lab"] }],
      registry: {
        externalRegistry: { domain: "hub.lab", port: 8443, username: "pusher", password: PASSWORD, ...more },
      },
    });

  beforeAll(async () => {
    lab = new RealLab();
    await lab.up(3);
    // The real registry program comes with the image, so a short-lived cluster fetches it.
    await lab.json("apply", "-f", lab.fileOf([3], []), "--yes");
    await lab.onHost(3, "mkdir /srv/hub; cp /opt/slipway-image/registry/registry /srv/hub");
    await lab.json("delete", "--yes");
    const config = {
      version: "0.1",
      storage: { filesystem: { rootdirectory: "/srv/hub/data" } },
      http: { addr: ":8443", tls: { certificate: "/srv/hub/crt", key: "/srv/hub/key" } },
      auth: { htpasswd: { realm: "hub", path: "/srv/hub/logins" } },
    };
    ca = await lab.onHost(
      3,
      `cd /srv/hub; echo '${JSON.stringify(config)}' >config.yml; echo 'pusher:${hashSync(PASSWORD, 4)}' >logins
      openssl req -x509 -newkey rsa:2048 -nodes -keyout key -out crt -subj /CN=hub -addext subjectAltName=DNS:hub.lab
      systemd-run --unit hub /srv/hub/registry serve /srv/hub/config.yml; cat crt`,
    );
  });
  afterAll(() => lab.down());
  inOrder();

  test.each([
    ["an unknown CA", () => ({}), "REGISTRY_UNTRUSTED"],
    ["a wrong password", () => ({ ca, password: "wrong" }), "REGISTRY_LOGIN_REFUSED"],
  ])("%s is named, and the hosts are put back", async (_title, settings, problem) => {
    const { code, stdout } = await lab.slipway("apply", "-f", fileOf(settings()), "--yes", "--json");
    expect([code, JSON.parse(stdout).problems]).toMatchObject([1, [{ code: problem }]]);
    await lab.expectAsBefore(1, 2);
  });

  test("the image's contents are pushed there, and the cluster runs from them", async () => {
    const { id } = await lab.json("apply", "-f", fileOf({ ca }), "--yes");
    await lab.useMaster(1);
    await lab.expectReadyNodes(1, 2);
    const images = await lab.kubectl("get", "pods", "-A", "-o", "jsonpath={..containerStatuses[*].image}");
    expect(images).toContain("hub.lab:8443/kube-apiserver");
    expect(
      await lab.onHost(3, "ls /srv/hub/data/docker/registry/v2/repositories/library/busybox/_manifests/tags"),
    ).toBe("lab\n");
    expect(await lab.onHost(1, "ls /var/lib/sealer/data/lab/rootfs")).not.toContain("registry");
    expect(JSON.stringify(await lab.json("op", "logs", id))).not.toContain("w0rd");
    expect(await lab.json("status")).toMatchObject({ problems: [], replicas: [] });
  });
});
