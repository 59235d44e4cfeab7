import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { locateNatsServer } from "../../lib/download/locate-nats-server.js";
import { packagePath } from "../../lib/package-path.js";
import { inOrder } from "../support/in-order.js";
import { pythonWithStubs } from "../support/python-grpc.js";
import { describeInLab, hook, RealLab, SLIPWAY } from "../support/real-lab.js";

const MARKED = { login: "marked-login-3f9c2b7a", registry: "marked-registry-1d4e8f60", env: "marked-env-5a6b7c8d" };
const WATCH_PROCESSES = `systemd-run bash -c 'while sleep 0.05; do ps -eww -o args=; done | awk "!seen[\\$$0]++ { print; fflush() }" >/var/log/processes'`;

/** However many bytes stand before it, one of these is in a text's base64. */
const spellingsOf = (secret) => [
  secret,
  ...[0, 1, 2].map((skipped) => Buffer.from(secret.slice(skipped)).toString("base64").slice(0, -4)),
];

describeInLab("two tenants whose hosts have the same addresses", () => {
  const labs = {};
  const [tokens, agents, services] = [{}, {}, []];
  let [credentials, python] = [];
  const settings = (role) => ["--config", join(credentials, role, "slipway.settings.json")];
  const started = async (lab, argv, word) => {
    services.push(lab.daemon(argv));
    await services.at(-1).prints(word);
    return services.at(-1);
  };
  const serve = (lab, role, ...names) =>
    started(
      lab,
      [...SLIPWAY, "serve", ...names, ...settings(role), "--home", join(lab.home, role), "--log-level", "debug"],
      '"ready"',
    );
  const as = (tenant, ...argv) =>
    labs.east.inside(
      "env",
      `SLIPWAY_TOKEN=${tokens[tenant]}`,
      `SLIPWAY_TLS_CA=${join(credentials, "admin/ca.crt")}`,
      "SLIPWAY_SERVER=127.0.0.1:7420",
      ...argv,
    );
  const said = (tenant, ...args) => labs.east.succeeds(as(tenant, ...SLIPWAY, ...args));

  // The control services are in east's namespace. West's agent gets there through a relay, and nothing gets back.
  beforeAll(async () => {
    const [east, west] = [new RealLab(), new RealLab()];
    Object.assign(labs, { east, west });
    await east.up(2);
    await west.up(1);
    python = await pythonWithStubs(join(east.home, "stubs"));
    credentials = join(east.home, "credentials");
    await east.outsideJson(
      "credentials",
      "--to",
      credentials,
      "--control",
      "127.0.0.1",
      "--nats",
      "127.0.0.1",
      "--pools",
      "east,west",
    );
    const nats = [
      await locateNatsServer("", () => undefined),
      "--config",
      "nats.conf",
      "--store_dir",
      join(east.home, "store"),
    ];
    await started(east, ["env", "-C", join(credentials, "nats"), ...nats], "Server is ready");
    const relay = (lab, pair) =>
      started(
        lab,
        [
          process.execPath,
          packagePath("test/support/relay.mjs"),
          ...[4222, 7421].map((port) => pair(port, join(east.home, `${port}.sock`))),
        ],
        "relaying",
      );
    await relay(east, (port, socket) => `${socket}=${port}`);
    await relay(west, (port, socket) => `${port}=${socket}`);
    await serve(east, "control", "orchestrator", "registry", "kube");
    for (const [tenant, lab] of Object.entries(labs)) {
      agents[tenant] = await serve(lab, `agent-${tenant}`, "host-agent");
      tokens[tenant] = (
        await east.outsideJson(
          "access",
          "add",
          tenant,
          "--role",
          "administer",
          "--pools",
          tenant,
          ...settings("control"),
        )
      ).token;
    }
    await east.json("lab", "image", ...settings("admin"));
  });
  afterAll(async () => {
    for (const lab of Object.values(labs)) await lab.down();
  });
  inOrder();

  const fileOf = (tenant, ...parts) => {
    const file = labs[tenant].fileOf(...parts);
    writeFileSync(file, readFileSync(file, "utf8").replace("name: lab", `name: ${tenant}-cluster`));
    return file;
  };

  test("each gets a cluster, one by the CLI and one by the manual's Python client, through agents that listen nowhere", async () => {
    const { east, west } = labs;
    const user = `useradd -m ops && echo ops:${MARKED.login} | chpasswd && echo 'ops ALL=(ALL) ALL' >/etc/sudoers.d/ops`;
    for (const number of [1, 2]) await east.onHost(number, user).then(() => east.onHost(number, WATCH_PROCESSES));
    const spec = {
      ...{ agentPool: "east", ssh: { user: "ops", passwd: MARKED.login }, env: [`API_TOKEN=${MARKED.env}`] },
      registry: { localRegistry: { username: "ops", password: MARKED.registry } },
    };
    const chatty = hook("chatty", "post-init-host", 'echo "token $API_TOKEN"; printf %s "$API_TOKEN" | base64');
    const [, followed] = await Promise.all([
      said("east", "apply", "-f", fileOf("east", [1], [2], spec, chatty), "--yes"),
      east.succeeds(
        as(
          "west",
          ...python,
          packagePath("docs/examples/apply.py"),
          "127.0.0.1:7420",
          join(credentials, "admin/ca.crt"),
          fileOf("west", [1], [], { agentPool: "west" }),
        ),
      ),
    ]);
    expect(followed).toContain(`EVENT_TYPE_STEP_SUCCEEDED ${west.address(1)} init`);
    expect(west.address(1)).toBe(east.address(1));
    for (const [tenant, numbers] of Object.entries({ east: [1, 2], west: [1] })) {
      const lab = labs[tenant];
      await lab.useMaster(1);
      await lab.expectReadyNodes(...numbers);
      const { pid: agent } = JSON.parse(agents[tenant].stderr.split("\n")[0]);
      const sockets = (flags) => lab.succeeds(lab.inside("ss", flags));
      expect([await sockets("-Htp"), await sockets("-Hltuxp")].map((list) => list.includes(`pid=${agent},`))).toEqual([
        true,
        false,
      ]);
    }
  });

  test.each([
    ["east", "west"],
    ["west", "east"],
  ])("%s sees nothing of %s", async (own, other) => {
    const seen = [
      await said(own, "status"),
      await said(own, "op", "list"),
      await said(own, "audit"),
      agents[own].stderr,
    ].join();
    expect([seen.includes(`${own}-cluster`), seen.includes(other)]).toEqual([true, false]);
    expect(await as(own, ...SLIPWAY, "kubeconfig", "--cluster", `${other}-cluster`)).toMatchObject({
      code: 2,
      stderr: expect.stringContaining("no record"),
    });
    const hijack = fileOf(own, [1], [], { agentPool: other });
    expect(await as(own, ...SLIPWAY, "delete", "-f", hijack, "--yes")).toMatchObject({
      code: 3,
      stderr: expect.stringContaining("you may not"),
    });
  });

  test("no secret is in a log, an event, a plan, NATS' files, a ConfigMap or a process list, plain or in base64", async () => {
    const { east } = labs;
    const [{ id }] = JSON.parse(await said("east", "op", "list", "--json"));
    await said("east", "kubeconfig");
    const store = readdirSync(join(east.home, "store"), { recursive: true, withFileTypes: true }).filter((entry) =>
      entry.isFile(),
    );
    const places = {
      services: services.map(({ stdout, stderr }) => stdout + stderr).join(),
      operation: (await said("east", "op", "logs", id, "--json")) + (await said("east", "op", "show", id, "--json")),
      audit: await east.succeeds(east.slipway("audit", ...settings("admin"))),
      nats: store.map(({ parentPath, name }) => readFileSync(join(parentPath, name), "latin1")).join(),
      configMaps: await east.kubectl("get", "configmaps", "-A", "-o", "json"),
      processes: (await east.onHost(1, "cat /var/log/processes")) + (await east.onHost(2, "cat /var/log/processes")),
      journals: (await east.onHost(1, "journalctl -o cat")) + (await east.onHost(2, "journalctl -o cat")),
    };
    expect(places).toMatchObject({
      operation: expect.stringContaining("token [hidden]"),
      nats: expect.stringContaining("east-cluster"),
      processes: expect.stringContaining("kubeadm join"),
    });
    const middleOf = (pem) => pem.split("\n")[2];
    const [, adminKey] = /client-key-data: (.*)/.exec(await east.onHost(1, "cat /etc/kubernetes/admin.conf"));
    const keys = [await east.onHost(1, "cat /etc/kubernetes/pki/ca.key"), atob(adminKey)].map(middleOf);
    const secrets = [...Object.values(MARKED), ...keys, ...Object.values(tokens), labs.west.ssh.passwd];
    for (const [place, text] of Object.entries(places)) {
      expect(
        secrets.filter((secret) => spellingsOf(secret).some((spelling) => text.includes(spelling))),
        place,
      ).toEqual([]);
      if (place !== "nats")
        expect(text.match(/(?<![\w.-])[a-z0-9]{6}\.[a-z0-9]{16}(?![\w.-])/g), `join tokens in ${place}`).toBeNull();
    }
  });
});
