import { execFileSync } from "node:child_process";
import { randomUUID } from "node:crypto";
import { mkdirSync, writeFileSync } from "node:fs";
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { packagePath } from "../../lib/package-path.js";
import { ociArchive, tinyImage } from "../support/container-archives.js";
import { LabServices } from "../support/lab-services.js";
import { hook, RealLab } from "../support/real-lab.js";
import { web } from "../support/workloads.js";
import { writeFiles } from "../support/write-files.js";
import { HOME_SIZE } from "./faults.js";
import { HOSTS } from "./rounds.js";

export const HOOK_PHASES = {
  onJoining: ["pre-init-host", "post-init-host"],
  onLeaving: ["pre-clean-host", "post-clean-host"],
  perOperation: ["pre-scaleup", "post-scaleup", "upgrade-host", "upgrade"],
};

// A hook lasts long enough to be struck in the middle, and prints a secret, as careless hooks do.
const hookScript = (phase) =>
  `echo "begin ${phase}" >>/var/log/hooks.log; echo "$Licence"; sleep 3; echo "end ${phase}" >>/var/log/hooks.log`;

const appFiles = (revision) => ({
  Kubefile: 'FROM scratch\nAPP shop local://shop.yaml\nLAUNCH ["shop"]',
  "shop.yaml": `{apiVersion: v1, kind: ConfigMap, metadata: {name: shop}, data: {revision: "${revision}"}}`,
});

/** One real cluster under load, the server that manages it, and the record of every write that it has acknowledged. */
export class SoakedCluster {
  lab = new RealLab();
  services = new LabServices(this.lab, { orchestrator: 2, "host-agent": 2 }, join(this.lab.home, "disk"));
  secrets = { licence: randomUUID(), passphrase: randomUUID() };
  passphraseFlags = ["--passphrase-file", join(this.lab.home, "passphrase")];
  backupFile = join(this.lab.home, "backup.age");
  /** The digest of each pushed tag. */
  pushed = new Map();
  /** The acknowledged Secrets that a restore may have dropped. */
  dropped = new Set();
  built = new Set();

  slipway = (...args) => this.lab.slipway(...this.services.flags, ...args);
  json = (...args) => this.lab.json(...this.services.flags, ...args);
  acknowledged = () => this.writer.stdout.split("\n").slice(0, -1);

  async up(wish) {
    const { lab, services } = this;
    await lab.upHosts(HOSTS.length);
    lab.tools = await lab.outsideJson("lab", "tools");
    lab.env.LICENCE = this.secrets.licence;
    this.secrets.login = lab.ssh.passwd;
    writeFileSync(this.passphraseFlags[1], this.secrets.passphrase);
    mkdirSync(services.folder);
    execFileSync("mount", ["-t", "tmpfs", "-o", HOME_SIZE, "slipway-soak", services.folder]);
    this.isMounted = true;
    await services.up();
    const script = (name, ...args) => lab.daemon([process.execPath, packagePath(`test/${name}.mjs`), ...args]);
    this.lateCommands = script("soak/late-commands", services.nats.join());
    await this.lateCommands.prints("listening");

    await this.json("apply", "-f", await this.fileOf(wish), "--yes");
    await lab.useMaster(wish.masters[0]);
    const [deployment, ...rest] = web({ lifecycle: undefined });
    // With one worker, its pods have nowhere else to go.
    deployment.spec.template.spec.tolerations = [{ key: "node-role.kubernetes.io/control-plane", operator: "Exists" }];
    await lab.create({ apiVersion: "v1", kind: "Namespace", metadata: { name: "ledger" } }, deployment, ...rest);
    await lab.kubectl("rollout", "status", "deployment/web", "--timeout=3m");
    this.writer = script("soak/write-secrets", join(lab.home, "kubeconfig"), ...lab.addresses(...HOSTS));
    await this.writer.prints("written");
    // The install is no part of the first round.
    this.auditPosition = (await this.json("audit")).at(-1).position;
    for (const host of HOSTS) await lab.onHost(host, ": >/var/log/hooks.log");
  }

  async down() {
    await this.lab.stopDaemons();
    if (this.isMounted) execFileSync("umount", ["--lazy", this.services.folder]);
    await this.lab.down();
  }

  async build(name, filesOf) {
    if (this.built.has(name)) return name;
    await this.json(
      "image",
      "build",
      "-t",
      name,
      writeFiles(join(this.lab.home, `build-${this.built.size}`), await filesOf()),
    );
    this.built.add(name);
    return name;
  }

  /** Writes the Clusterfile, and builds the images that it names. */
  async fileOf({ masters, workers, kubernetes, image, hostConfig, flag, app }) {
    const clusterFiles = async () => {
      const base = await this.json("lab", "image", "--kubernetes", kubernetes);
      return { Kubefile: `FROM ${base.image}\nCOPY revision etc/revision\n`, revision: String(image) };
    };
    const spec = {
      image: await this.build(`soak/cluster:v${image}`, clusterFiles),
      apps: [{ image: await this.build(`soak/shop:v${app}`, () => appFiles(app)) }],
      secrets: ["LICENCE"],
      env: ["Licence=((LICENCE))"],
      hostConfig: {
        kubelet: { maxPods: 100 + hostConfig },
        sysctls: { "net.ipv4.tcp_keepalive_time": 600 + hostConfig },
        files: [{ path: "/etc/soak.conf", content: `${hostConfig}\n` }],
      },
    };
    const settings = { kind: "ClusterConfiguration", apiServer: { extraArgs: { "event-ttl": `${60 + flag}m` } } };
    const hooks = Object.values(HOOK_PHASES)
      .flat()
      .map((phase) => hook(phase, phase, hookScript(phase)));
    return this.lab.fileOf(masters, workers, spec, settings, ...hooks);
  }

  /** Returns the arguments that push a new image, and what to call once the push has been acknowledged. */
  async newImage(tag) {
    const { content, digest } = ociArchive(await tinyImage(tag));
    const file = join(this.lab.home, `${tag}.tar`);
    await writeFile(file, content);
    return { args: ["registry", "push", file, `soak/pushed:${tag}`], record: () => this.pushed.set(tag, digest) };
  }
}
