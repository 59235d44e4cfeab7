import { afterAll, beforeAll, expect, onTestFailed, test } from "vitest";
import { inOrder } from "../support/in-order.js";
import { describeInLab, eventually, RealLab } from "../support/real-lab.js";
import { web } from "../support/workloads.js";

const INGRESS = {
  apiVersion: "networking.k8s.io/v1",
  kind: "Ingress",
  metadata: { name: "web" },
  spec: {
    rules: [
      {
        host: "shop.example.com",
        http: {
          paths: [{ path: "/", pathType: "Prefix", backend: { service: { name: "web", port: { number: 8080 } } } }],
        },
      },
    ],
  },
};

describeInLab("a restricted cluster with the add-on Traefik", () => {
  let lab: RealLab;
  beforeAll(async () => {
    lab = new RealLab();
    await lab.up(["debian13", "debian13-firewalld"], ["--addons", "traefik"]);
  });
  afterAll(() => lab.down());
  inOrder();

  const file = (env = undefined, spec = {}) =>
    lab.fileOf([1], [2], { security: { profile: "restricted" }, apps: env && [{ name: "traefik", env }], ...spec });
  const problemsOf = async (...args) => {
    const { code, stdout } = await lab.slipway(...args, "--json");
    return { code, problems: JSON.parse(stdout).error?.problems };
  };
  /** The status and the body that a client outside the cluster gets. The status is 000 if nothing answers. */
  const get = async (url: string, host = "shop.example.com") => {
    const flags = ["-sk", "--noproxy", "*", "-m", "5", "-w", "%{http_code}", "-H", `Host: ${host}`];
    return (await lab.inside("curl", ...flags, url)).stdout;
  };
  const showTraefikOnFailure = () =>
    onTestFailed(async () => {
      console.log(await lab.kubectl("get", "pods,events", "-A", "-o", "wide"));
      console.log(await lab.kubectl("logs", "-n", "traefik", "daemonset/traefik"));
    });

  test("preflight refuses a worker whose port 80 is in use", async () => {
    await lab.onHost(2, "systemd-run --unit owners-server --socket-property ListenStream=80 true");
    expect(await problemsOf("plan", "-f", file())).toMatchObject({
      code: 2,
      problems: [{ code: "PORT_IN_USE", host: lab.address(2), message: expect.stringMatching(/: 80$/) }],
    });
    await lab.onHost(2, "systemctl stop owners-server.socket");
  });

  test("a request from outside reaches an app through the worker's firewall, and nothing else answers", async () => {
    showTraefikOnFailure();
    await lab.json("apply", "-f", file(), "--yes");
    await lab.useMaster(1);
    await lab.kubectl("label", "namespace", "default", "pod-security.kubernetes.io/enforce=baseline");
    await lab.create(...web(), INGRESS);
    const [master, worker] = lab.addresses(1, 2);
    await eventually(async () => expect(await get(`http://${worker}/`)).toBe("ok\n200"));
    expect(await get(`https://${worker}/`)).toBe("ok\n200");
    for (const path of ["dashboard/", "api/rawdata", "ping"])
      expect(await get(`http://${worker}/${path}`, "other.example.com")).toMatch(/404$/);
    for (const url of [`${master}:80`, `${worker}:8080`, `${worker}:8082`])
      expect(await get(`http://${url}/`)).toBe("000");
    expect(await lab.kubectl("logs", "-n", "traefik", "daemonset/traefik")).not.toContain("forbidden");
    expect((await lab.json("plan", "-f", file())).changes).toEqual([]);
  });

  test("its settings move it to another port, and onto the master", async () => {
    showTraefikOnFailure();
    expect(await problemsOf("plan", "-f", file({ HttpPort: "2379" }))).toMatchObject({
      code: 2,
      problems: expect.arrayContaining([expect.objectContaining({ code: "INVALID_ADDON_SETTING" })]),
    });
    await lab.json("apply", "-f", file({ HttpPort: "8088", OnMasters: "true" }), "--yes");
    for (const address of lab.addresses(1, 2))
      await eventually(async () => expect(await get(`http://${address}:8088/`)).toBe("ok\n200"));
    expect(await get(`http://${lab.address(2)}/`)).toBe("000");
  });

  test("an upgrade to an image without it is refused, until it has been removed", async () => {
    const { image } = await lab.outsideJson("lab", "image");
    // While the Clusterfile has settings for the add-on, the file itself does not fit the image.
    expect(await problemsOf("upgrade", image, "--yes")).toMatchObject({
      code: 2,
      problems: [{ code: "UNKNOWN_APP", message: expect.stringContaining("traefik") }],
    });
    await lab.json("apply", "-f", file(), "--yes");
    expect(await problemsOf("upgrade", image, "--yes")).toMatchObject({
      code: 3,
      problems: [{ code: "ADDON_MISSING", message: expect.stringContaining("traefik") }],
    });
    const without = { appNames: ["pod-network"] };
    await lab.json("apply", "-f", file(undefined, without), "--yes");
    await lab.json("app", "remove", "traefik", "--yes");
    expect(await lab.kubectl("get", "daemonsets,ingressclasses", "-A", "-o", "name")).not.toContain("traefik");
    const { changes } = await lab.json("plan", "-f", file(undefined, { ...without, image }));
    expect(changes.map(({ action }) => action)).toContain("upgrade");
  });

  test("delete leaves the hosts as they were", async () => {
    await lab.json("delete", "--yes");
    await lab.expectAsBefore(1, 2);
  });
});
