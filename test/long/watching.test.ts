import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { connect, createServer } from "node:net";
import { join } from "node:path";
import { pipeline } from "node:stream";
import { afterAll, beforeAll, expect, test, vi } from "vitest";
import { stringify } from "yaml";
import { packagePath } from "../../lib/package-path.js";
import { openConsole } from "../support/browser.js";
import { inOrder } from "../support/in-order.js";
import { describeInLab, RealLab, SLIPWAY } from "../support/real-lab.js";
import { firingIn, prometheusCommand, samplesIn } from "../support/real-prometheus.js";

const PORTS = { console: 7421, metrics: 7422, prometheus: 9090 };
const patiently = (check) => vi.waitFor(check, { timeout: 360_000, interval: 1_000 });

describeInLab("a server that watches two clusters", () => {
  let lab: RealLab;
  const [bridges, urls] = [[], {}];

  const scrape = async () => samplesIn(await (await fetch(`${urls.metrics}/metrics`)).text());
  const errorsOf = (samples, name) => samples[`slipway_cluster_problems{cluster="${name}",severity="error"}`];
  const firing = async () => firingIn(await (await fetch(`${urls.prometheus}/api/v1/alerts`)).json());
  const eventsOf = async (cluster, type) =>
    (await lab.json("audit", "--cluster", cluster))
      .filter((event) => event.type === `io.slipway.${type}`)
      .map(({ data }) => ({ ...data, code: data.problems?.[0].code }));
  const upkeepOperations = async () =>
    (await lab.json("op", "list"))
      .filter(({ caller }) => caller.startsWith("upkeep by "))
      .map(({ cluster, workflow, state }) => `${cluster} ${workflow} ${state}`);

  function install(name, masters, nodes, more = {}) {
    const groups = Object.entries({ master: masters, node: nodes }).filter(([, numbers]) => numbers.length > 0);
    const hosts = groups.map(([role, numbers]) => ({ ips: lab.addresses(...numbers), roles: [role] }));
    const spec = { image: lab.image, ssh: { user: lab.ssh.user, passwd: lab.ssh.passwd }, hosts, ...more };
    const file = join(lab.home, `${name}.yaml`);
    writeFileSync(file, stringify({ apiVersion: "sealer.io/v2", kind: "Cluster", metadata: { name }, spec }));
    return lab.json("apply", "-f", file, "--yes");
  }

  /** The server listens in the lab's network namespace, from which a unix socket leads to this one's loopback. */
  async function bridge(name) {
    const socket = join(lab.home, `${name}.sock`);
    await lab
      .daemon([process.execPath, packagePath("test/support/relay.mjs"), `${socket}=${PORTS[name]}`])
      .prints("relaying");
    const server = createServer((client) => pipeline(client, connect(socket), client, () => undefined));
    await once(server.listen(0, "127.0.0.1"), "listening");
    bridges.push(server);
    urls[name] = `http://127.0.0.1:${server.address().port}`;
  }

  beforeAll(async () => {
    lab = new RealLab();
    await lab.up(3);
    await install("harbour", [1], [2]);
    const upkeep = { renewCertificates: true, repair: true, window: { from: "00:00", to: "00:00" } };
    await install("quay", [3], [], { upkeep, certificates: { lifetime: "200d" } });
    const at = (name) => `127.0.0.1:${PORTS[name]}`;
    const flags = ["--check-every", "30s", "--status-listen", at("metrics"), "--console-listen", at("console")];
    await lab.daemon([...SLIPWAY, "serve", "all", ...flags]).prints('"msg":"ready"');
    await lab.daemon(await prometheusCommand(lab.home, at("metrics"), at("prometheus"))).prints("Server is ready");
    for (const name of Object.keys(PORTS)) await bridge(name);
  }, 25 * 60_000);
  afterAll(() => {
    for (const server of bridges) server.close();
    return lab.down();
  });
  inOrder();

  test("it checks both unasked, and lists them", async () => {
    const check = { observed: true, errors: 0, drift: 0, kubernetesVersion: expect.stringMatching(/^v1\./) };
    await patiently(async () =>
      expect(await lab.json("clusters")).toMatchObject([
        { name: "harbour", stale: false, check: { ...check, hosts: 2, hostsReady: 2 } },
        { name: "quay", stale: false, check: { ...check, hosts: 1, hostsReady: 1 } },
      ]),
    );
    await patiently(async () => expect(await firing()).toEqual([]));
  });

  test("a power cut shows within two checks in the metric, the audit trail and the open console, and clears", async () => {
    const { token } = await lab.json("access", "add", "on-call", "--role", "view");
    const page = await openConsole(urls.console, token);
    const rowOf = (name) => page.getByRole("row", { name: new RegExp(name) }).innerText();
    expect(await rowOf("harbour")).not.toMatch(/\d+ errors?/);

    await lab.power("stop", 2);
    const [cutAt, checksSince] = [Date.now(), new Set()];
    const isOfHost = ({ code, host }) => code === "MEMBER_UNREACHABLE" && host === lab.address(2);
    await patiently(async () => {
      const samples = await scrape();
      const checkedAt = samples['slipway_cluster_last_check_timestamp_seconds{cluster="harbour"}'] * 1000;
      if (checkedAt > cutAt) checksSince.add(checkedAt);
      expect(errorsOf(samples, "harbour")).toBeGreaterThan(0);
      expect(await rowOf("harbour")).toMatch(/\d+ errors?/);
      expect((await eventsOf("harbour", "problem-appeared")).filter(isOfHost)).toHaveLength(1);
    });
    expect(checksSince.size).toBeLessThanOrEqual(2);
    await patiently(async () => expect(await firing()).toEqual(["SlipwayClusterErrors harbour"]));
    expect(errorsOf(await scrape(), "quay")).toBe(0);

    await lab.power("start", 2);
    await patiently(async () => expect(errorsOf(await scrape(), "harbour")).toBe(0));
    await patiently(async () => expect(await rowOf("harbour")).not.toMatch(/\d+ errors?|Unreachable/));
    await patiently(async () => expect(await firing()).toEqual([]));
    await patiently(async () => expect((await eventsOf("harbour", "problem-cleared")).some(isOfHost)).toBe(true));
    expect(await lab.json("op", "list"), "the server has changed nothing").toHaveLength(2);
  });

  test("upkeep starts a stopped kubelet, and only where the Clusterfile allows it", async () => {
    for (const number of [2, 3]) await lab.onHost(number, "systemctl stop kubelet");
    await patiently(async () => expect(await upkeepOperations()).toEqual(["quay upkeep succeeded"]));
    await lab.onHost(3, "systemctl is-active kubelet");
    await patiently(async () => expect(errorsOf(await scrape(), "harbour")).toBeGreaterThan(0));
    await lab.onHost(2, "! systemctl is-active kubelet");

    await lab.json("upkeep", "--cluster", "harbour", "--yes");
    await lab.onHost(2, "systemctl is-active kubelet");
  });

  test("upkeep renews certificates that have under 30 days left", async () => {
    await lab.json("cert", "renew", "--cluster", "quay", "--lifetime", "20d", "--yes");
    await patiently(async () => expect(await upkeepOperations()).toContain("quay cert-renew succeeded"));
    expect((await eventsOf("quay", "problem-appeared")).map(({ code }) => code)).toContain("CERTIFICATE_EXPIRING");
    const served = "openssl s_client -connect 127.0.0.1:6443 </dev/null 2>/dev/null";
    await lab.onHost(3, `${served} | openssl x509 -noout -checkend ${150 * 86_400}`);
    const isSound = {
      observed: true,
      problems: expect.not.arrayContaining([expect.objectContaining({ severity: "error" })]),
    };
    await patiently(async () => expect(await lab.json("status", "--all")).toMatchObject([isSound, isSound]));
  });
});
