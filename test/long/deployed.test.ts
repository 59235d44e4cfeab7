import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { parseAllDocuments } from "yaml";
import { condaPrograms } from "../../deploy/lab/image/sources.js";
import { condaHelm } from "../../deploy/lab/index.js";
import { packagePath } from "../../lib/package-path.js";
import { runTool } from "../../lib/programs.js";
import { inOrder } from "../support/in-order.js";
import { buildArchive, commandsIn, copyTo } from "../support/packages.js";
import { describeInLab, eventually, RealLab, SLIPWAY } from "../support/real-lab.js";

const ROLES = { 1: ["nats", "control"], 2: ["nats", "agent"], 3: ["nats"] };

describeInLab("Slipway under systemd on three hosts, with TLS", () => {
  let [lab, credentials, admin] = [];
  beforeAll(async () => {
    lab = new RealLab();
    await lab.up(5);
    credentials = join(lab.home, "credentials");
    admin = ["--config", join(credentials, "admin/slipway.settings.json")];
    await lab.outsideJson(
      "credentials",
      "--to",
      credentials,
      "--control",
      lab.address(1),
      "--nats",
      lab.addresses(1, 2, 3).join(),
    );
    const archive = await buildArchive(lab.home);
    const [, install] = commandsIn("how-to/deployment.md", "With systemd");
    for (const [number, roles] of Object.entries(ROLES)) {
      await copyTo(lab, number, archive, "/root");
      await lab.onHost(number, "tar -xzf /root/slipway-*.tar.gz -C /opt");
      for (const role of roles) {
        await copyTo(lab, number, join(credentials, role.replace("agent", "agent-default")), "/root");
        await lab.onHost(number, `set -e; cd /root\n${install.replace(/^role=\w+/, `role=${role}`)}`);
      }
    }
  });
  afterAll(() => lab.down());
  inOrder();

  const status = (number, port, path) => lab.onHost(number, `curl -fsS 127.0.0.1:${port}/${path}`);
  const areReady = () => eventually(() => Promise.all([status(1, 7422, "readyz"), status(2, 7423, "readyz")]));

  test("it installs a cluster on other hosts, while its services restart one by one", async () => {
    await areReady();
    await lab.json(...admin, "lab", "image");
    const applying = lab.daemon([...SLIPWAY, ...admin, "apply", "-f", lab.fileOf([4], [5]), "--yes"]);
    for (const [step, number, unit] of [
      ["rootfs: started", 2, "agent"],
      ["container-runtime: done", 3, "nats"],
      ["init: started", 1, "control"],
    ]) {
      await applying.prints(step);
      await lab.onHost(number, `systemctl restart slipway-${unit}`);
      await areReady();
    }
    expect(await applying.ended, applying.stderr).toEqual([0, null]);
    await lab.useMaster(4);
    await lab.expectReadyNodes(4, 5);
  });

  test("its services run as no root, and their logs and metrics tell of steps", async () => {
    // Node 24 names its main thread, and ps takes that for the command's name.
    expect(await lab.onHost(2, "ps -o user= -C node,MainThread,node-MainThread,nats-server")).toBe(
      "slipway\nslipway\n",
    );
    const logs = (await lab.onHost(2, "journalctl -o cat -u slipway-agent | grep '^{'"))
      .trim()
      .split("\n")
      .map((line) => JSON.parse(line));
    expect(logs).toContainEqual(
      expect.objectContaining({ operation: expect.any(String), host: lab.address(5), phase: "api-proxy" }),
    );
    expect(await status(2, 7423, "metrics")).toMatch(
      /^slipway_step_duration_seconds_count\{.*phase="api-proxy".*\} \d/m,
    );
    expect(await status(1, 7422, "metrics")).toContain(
      'slipway_operations_total{workflow="apply",state="succeeded"} 1',
    );
  });

  test("a NATS server whose disk fills is stopped, and is a member again once there is space", async () => {
    const store = "/var/lib/slipway-nats";
    await lab.onHost(
      3,
      `set -e; systemctl stop slipway-nats; mv ${store} /root/store; mkdir ${store}
      mount -t tmpfs -o size=256m tmpfs ${store}; cp -aT /root/store ${store}; systemctl start slipway-nats`,
    );
    // Each plan writes to the store.
    const plan = () => lab.json(...admin, "plan", "-f", lab.fileOf([4], [5]));
    const logs = (text) => lab.onHost(3, `journalctl -u slipway-nats | grep -F '${text}'`);
    await eventually(() => lab.onHost(3, "ss -Hltn sport = 4222 | grep -q ."));
    await lab.onHost(3, `! cat /dev/zero >${store}/filler`);
    await eventually(() => plan().then(() => logs("nats-server was stopped")));
    await eventually(() => logs(`starts once 16 MiB are free in ${store}`));
    await lab.onHost(3, `rm ${store}/filler`);
    // Without the second server, nothing can be written unless the third is back.
    await lab.onHost(2, "systemctl stop slipway-nats");
    await eventually(plan);
    await lab.onHost(2, "systemctl start slipway-nats");
  });

  test("its state, restored elsewhere, runs the same cluster", async () => {
    const [passphrase, file] = ["SLIPWAY_STATE_PASSPHRASE=twelve or more", join(lab.home, "state")];
    await lab.succeeds(
      lab.inside(
        "env",
        passphrase,
        ...SLIPWAY,
        "state",
        "save",
        "--to",
        file,
        "--config",
        join(credentials, "control/slipway.settings.json"),
      ),
    );
    await lab.power("stop", 1, 2, 3);
    await lab.succeeds(lab.inside("env", passphrase, ...SLIPWAY, "state", "restore", "--from", file));
    expect(await lab.json("op", "list")).toMatchObject([{ workflow: "apply", state: "succeeded", caller: "admin" }]);
    await lab.json("scale-down", "--nodes", lab.address(5), "--yes");
    await lab.expectReadyNodes(4);
  });

  test("the Helm chart passes its lint and a dry run on a real API server, and the Compose file is valid", async () => {
    const [helm, chart] = [await condaHelm(() => undefined), packagePath("deploy/helm/slipway")];
    const values = ["--set", "agents.harbour.replicas=5,control.replicas=2,nats.storageClass=fast"];
    await runTool(helm, ["lint", "--strict", chart, ...values]);
    const rendered = await runTool(helm, ["template", "slipway", chart, ...values]);
    await lab.kubectl("label", "namespace", "default", "pod-security.kubernetes.io/warn=restricted");
    const objects = parseAllDocuments(rendered)
      .map((document) => document.toJS())
      .filter(Boolean);
    writeFileSync(join(lab.home, "chart.json"), JSON.stringify({ apiVersion: "v1", kind: "List", items: objects }));
    const accepted = await lab.kubectl(
      "apply",
      "--dry-run=server",
      "--validate=strict",
      "--warnings-as-errors",
      "-f",
      join(lab.home, "chart.json"),
    );
    expect(accepted.match(/server dry run/g).length).toBe(9);

    const compose = join(
      await condaPrograms("compose", ["docker-compose"], ["bin/docker-compose"], () => undefined),
      "docker-compose",
    );
    expect(await runTool(compose, ["-f", packagePath("deploy/compose/compose.yaml"), "config", "--services"])).toMatch(
      /nats/,
    );
  });
});
