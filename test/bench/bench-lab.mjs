import { mkdirSync, mkdtempSync, readFileSync, rmSync } from "node:fs";
import { cpus, tmpdir } from "node:os";
import { join } from "node:path";
import { beside, envOf, run, SLIPWAY, start } from "./processes.mjs";

// Timed inside the lab, so that entering it counts for neither side.
const STOPWATCH = 'began=$EPOCHREALTIME; "$@" >&2 && echo "$began $EPOCHREALTIME"';

const busySeconds = () =>
  cpus().reduce((sum, { times }) => sum + times.user + times.nice + times.sys + times.irq, 0) / 1000;

class BenchLab {
  home = mkdtempSync(join(tmpdir(), "slipway-bench-"));
  env = envOf(this.home, { LC_ALL: "C" });
  daemons = [];

  lab = async (command, ...args) => JSON.parse(await run([...SLIPWAY, "lab", command, "--json", ...args], this.env));
  entering = (...argv) => [...SLIPWAY, "lab", "run", "--", ...argv];
  inside = (...argv) => run(this.entering(...argv), this.env);
  addresses = (...numbers) => numbers.map((number) => this.hosts[number - 1].address);

  onHost(number, script, input) {
    return start([...SLIPWAY, "lab", "exec", `host${number}`, "--", "bash", "-c", script], this.env).output(input);
  }

  /** Also notes in `cpuSeconds` how long the machine's cores were busy meanwhile, in all. */
  async seconds(...argv) {
    const before = busySeconds();
    const [began, ended] = (await this.inside("bash", "-c", STOPWATCH, "bash", ...argv)).split(" ");
    this.cpuSeconds = Math.round(busySeconds() - before);
    return ended - began;
  }

  async serve() {
    const server = start(this.entering(...SLIPWAY, "serve", "all", "--listen", "127.0.0.1:0"), this.env);
    this.daemons.push(server);
    await server.prints('"msg":"ready"');
  }

  /** Puts the operator 50 ms and 100 Mbit/s away from the hosts. */
  async moveOperatorAway() {
    const link = start(this.entering("perl", beside("far-link.pl"), "50", "100"), this.env);
    this.daemons.push(link);
    await link.prints("relaying");
  }

  /** The image's layers as files, in order. */
  async layersOf(image) {
    const folder = mkdtempSync(join(this.home, "image-"));
    await this.inside(...SLIPWAY, "image", "save", image, "--to", `${folder}.tar`);
    await run(["tar", "xf", `${folder}.tar`, "-C", folder]);
    rmSync(`${folder}.tar`);
    const pathOf = ({ digest }) => join(folder, "blobs", digest.replace(":", "/"));
    let manifest = JSON.parse(readFileSync(join(folder, "index.json")));
    while (manifest.manifests) manifest = JSON.parse(readFileSync(pathOf(manifest.manifests[0])));
    return manifest.layers.map(pathOf);
  }

  async saveTimeline(folder, name) {
    if (!folder) return;
    mkdirSync(folder, { recursive: true });
    const [{ id }] = JSON.parse(await this.inside(...SLIPWAY, "op", "list", "--json"));
    await this.inside(...SLIPWAY, "op", "timeline", id, "--to", join(folder, `${name}.html`));
  }
}

export async function onFreshHosts(count, work, kind = "debian13") {
  const lab = new BenchLab();
  let ending;
  const end = () => {
    ending ??= Promise.all(lab.daemons.map((daemon) => daemon.stop()))
      .then(() => run([...SLIPWAY, "lab", "down"], lab.env))
      .then(() => rmSync(lab.home, { recursive: true, force: true }));
    return ending;
  };
  const leave = () => end().then(() => process.exit(130));
  for (const signal of ["SIGINT", "SIGTERM"]) process.once(signal, leave);
  try {
    Object.assign(lab, await lab.lab("up", "--hosts", String(count), "--kind", kind));
    lab.env.BENCH_KEY = lab.ssh.pk;
    return await work(lab);
  } finally {
    await end();
    for (const signal of ["SIGINT", "SIGTERM"]) process.off(signal, leave);
  }
}
