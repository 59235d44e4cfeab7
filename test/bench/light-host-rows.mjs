import { strict as assert } from "node:assert";
import { spawn } from "node:child_process";
import { readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { runningNatsServer } from "../../dist/cli/server/start-nats-server.js";
import { cached } from "../../dist/lib/cache.js";
import { onFreshHosts } from "./bench-lab.mjs";
import { measuring } from "./engine-rows.mjs";
import { beside, run } from "./processes.mjs";

const [FAN_OUT_HOSTS, STEPS] = [200, 20];

function onLightHosts(count, work) {
  return onFreshHosts(1, async (lab) => {
    await lab.onHost(1, `count=${count}\n${readFileSync(beside("light-hosts.sh"))}`);
    await lab.inside("ip", "route", "add", "198.19.0.0/24", "via", ...lab.addresses(1));
    await run(["sync"]);
    const addresses = Array.from({ length: count }, (_, index) => `198.19.0.${index + 10}`);
    return work(lab, addresses, { user: "root", port: 22, privateKey: readFileSync(lab.ssh.pk, "utf8") });
  });
}

function fanOutBy(tool) {
  return onLightHosts(FAN_OUT_HOSTS, async (lab, ...rest) => {
    const seconds = await tool(lab, ...rest);
    assert.equal(Number(await lab.onHost(1, "cat /var/light/*/log/steps | wc -l")), FAN_OUT_HOSTS * STEPS);
    return seconds;
  });
}

async function slipway(lab, addresses, ssh) {
  const terms = { agents: 1, addresses, ssh, steps: STEPS, script: "echo step >>/var/log/steps" };
  return JSON.parse(await lab.inside(...measuring("orchestrator", terms))).seconds;
}

function openSsh(lab, addresses) {
  Object.assign(lab.env, { MASTERS: "", WORKERS: addresses.join(" ") });
  return lab.seconds("bash", beside("by-the-book.sh"), "fan_out", String(STEPS));
}

async function ansible(lab, addresses) {
  const packages = ["ansible-core=2.19", "python=3.12"];
  const folder = await cached("bench-ansible", packages, async (target) => {
    const flags = ["--yes", "--override-channels", "--channel", "conda-forge", "--prefix", join(target, "python")];
    await run(["micromamba", "create", ...flags, ...packages]);
  });
  await lab.onHost(1, "tar x -C /opt", spawn("tar", ["c", "-C", folder, "python"]).stdout);
  const playbook = join(lab.home, "playbook.yml");
  const tasks = Array.from({ length: STEPS }, () => ({ shell: "echo step >>/var/log/steps" }));
  const vars = { ansible_python_interpreter: "/opt/python/bin/python" };
  writeFileSync(playbook, JSON.stringify([{ hosts: "all", gather_facts: false, vars, tasks }]));
  Object.assign(lab.env, {
    LC_ALL: "C.UTF-8",
    ANSIBLE_HOME: lab.home,
    ANSIBLE_PIPELINING: "true",
    ANSIBLE_TIMEOUT: "300",
    ANSIBLE_HOST_KEY_CHECKING: "false",
    ANSIBLE_SSH_CONTROL_PATH_DIR: lab.home,
    ANSIBLE_SSH_ARGS: "-F none -o ControlMaster=auto -o ControlPersist=120 -o UserKnownHostsFile=/dev/null",
  });
  const flags = ["-i", `${addresses},`, "-u", "root", "--private-key", lab.ssh.pk, "--forks", String(addresses.length)];
  return lab.seconds(join(folder, "python/bin/python"), "-m", "ansible", "playbook", ...flags, playbook);
}

export async function fanOut({ wanted }) {
  const [ours, rows] = [await fanOutBy(slipway), {}];
  for (const [row, tool] of Object.entries({ "fan-out-openssh": openSsh, "fan-out-ansible": ansible }))
    if (wanted.has(row)) rows[row] = { ours, baseline: await fanOutBy(tool) };
  return rows;
}

export function bytes() {
  return onLightHosts(12, async (lab, addresses, ssh) => {
    const { image } = await lab.lab("image");
    const layers = await lab.layersOf(image);
    await lab.serve();
    const { url, token } = await runningNatsServer(join(lab.home, "nats"));
    const sentSoFar = async () =>
      JSON.parse(await lab.inside("ip", "-j", "-s", "link", "show", "switch"))[0].stats64.tx.bytes;
    const send = async () => {
      const before = await sentSoFar();
      Object.assign(lab.env, { SLIPWAY_NATS_URL: url, SLIPWAY_NATS_TOKEN: token });
      const terms = JSON.stringify({ addresses, ssh, steps: 1, image });
      await lab.inside(process.execPath, beside("engine/orchestrator.mjs"), terms);
      return (await sentSoFar()) - before;
    };
    const [ours, secondRun] = [await send(), await send()];
    const checksums = await lab.onHost(
      1,
      "sha256sum /var/light/*/sealer/data/bench/rootfs/bin/kubelet | cut -c-64 | uniq -c",
    );
    assert.match(checksums, /^ *12 \w+\n$/);
    return { bytes: { ours, baseline: layers.reduce((sum, layer) => sum + statSync(layer).size, 0), secondRun } };
  });
}
