import type * as LabModule from "../../deploy/lab/index.js";
import type { Settings } from "../../lib/config/settings.js";
import { messageOf } from "../../lib/errors.js";
import { type CliCommand, type GlobalFlags, repeated, splitAtCommas, wholeNumber } from "../arguments/command.js";
import { mirrorOption } from "../arguments/options.js";
import { downloadBars } from "../output/byte-bar.js";
import type { Output } from "../output/output.js";
import { table } from "../output/text.js";
import { withSession } from "../session/session.js";

interface LabContext {
  lab: typeof LabModule;
  settings: Settings;
  flags: GlobalFlags & {
    hosts: number;
    kind?: string;
    kubernetes?: string;
    docker?: boolean;
    forVms?: boolean;
    addons?: string[];
    mirror?: string[];
    anyNetworkNamespace: true;
  };
  output: Output;
}

type LabAction = (context: LabContext, args: string[]) => Promise<void>;

export function addLabCommands(program: CliCommand, output: Output): void {
  const group = program.command("lab").description("run real hosts in namespaces or VMs on this machine; needs root");
  const add = (name: string, description: string, act: LabAction): CliCommand => {
    const command = group.command(name).description(description);
    return command.action(async () => {
      const flags = { ...command.optsWithGlobals<LabContext["flags"]>(), anyNetworkNamespace: true } as const;
      const { loadSettings } = await import("../../lib/config/settings.js");
      const lab = await import("../../deploy/lab/index.js");
      await act({ lab, settings: loadSettings({}, flags.config), flags, output }, command.args);
    });
  };
  add("up", "start hosts, and print their addresses and login", up)
    .example("--hosts 3")
    .requiredOption("--hosts <count>", "how many hosts", wholeNumber(1, 10_000))
    .option(
      "--kind <kind>",
      "the kind of the hosts that are new, such as ubuntu-like, hardened or vm (default: debian13)",
    );
  add("image", "make a cluster image and add it to the store", image)
    .with(mirrorOption)
    .example("--kubernetes 1.34.3")
    .option("--kubernetes <version>", "the Kubernetes version")
    .option("--addons <names>", "with these add-ons; only traefik can be made of the lab's sources", repeated)
    .option("--docker", "with Docker instead of containerd, for Kubernetes up to 1.23")
    .option("--for-vms", "with kubeadm's checks and the kubelet's eviction thresholds left on");
  add("run", "run a command of this machine where it can reach the hosts", run)
    .argument("<command...>")
    .usage("-- <command...>")
    .example("-- slipway apply -f Clusterfile");
  add("exec", "run a command as root on a host", exec)
    .argument("<host>", "the host's name")
    .argument("<command...>")
    .usage("<host> -- <command...>")
    .example("host1 -- systemctl status kubelet");
  add("stop", "cut a host's power", stop).example("host1").argument("<host>", "the host's name");
  add("start", "start a stopped host", start).example("host1").argument("<host>", "the host's name");
  add("wipe", "replace a host with a bare machine, which has a new SSH host key", wipe)
    .example("host1")
    .argument("<host>", "the host's name");
  add("down", "end the lab and delete its hosts", down).example("");
  add("tools", "fetch kubectl and grpcurl, and print their paths", tools).example("--json");
}

/** Fetches nats-server and age ahead of time, because nothing can be downloaded from inside the switch. */
async function fetchNatsServer({ settings, output }: LabContext): Promise<void> {
  const { locateNatsServer } = await import("../../lib/download/locate-nats-server.js");
  await locateNatsServer(settings.natsServer, output.note);
  const { locateAge, OWN_ARCHITECTURE } = await import("../../lib/download/locate-age.js");
  // Only encrypted snapshots need age, and their plan says so if it is missing.
  await locateAge(OWN_ARCHITECTURE).catch(() => output.note("warning: the age program could not be fetched"));
}

async function up(context: LabContext): Promise<void> {
  const { lab, settings, flags, output } = context;
  const running = await lab.labUp(settings.home, flags.hosts, output.note, flags.kind);
  await fetchNatsServer(context);
  const { forgetKeysOfNewHosts } = await import("../session/lab-host-keys.js");
  await withSession(output, flags, async ({ api }) => {
    await forgetKeysOfNewHosts(api, settings.home, running);
    const { hosts, ssh } = running;
    output.result({ hosts, ssh }, [
      ...table([["NAME", "ADDRESS", "KIND"], ...hosts.map(({ name, address, kind }) => [name, address, kind])]),
      `Log in as ${ssh.user}, with the password ${ssh.passwd} or the key ${ssh.pk}`,
      "Only commands started with `slipway lab run --` can reach them.",
    ]);
  });
}

async function image({ lab, flags, output }: LabContext): Promise<void> {
  const { Downloads } = await import("../../lib/download/downloads.js");
  const { addToStore } = await import("../images/transfer.js");
  const downloads = new Downloads({ mirrors: flags.mirror, progress: downloadBars(output) });
  const request = {
    kubernetesVersion: flags.kubernetes ?? lab.DEFAULT_KUBERNETES,
    docker: flags.docker ?? false,
    forVms: flags.forVms ?? false,
    addons: splitAtCommas(flags.addons),
    downloads,
  };
  const { name, source } = await lab.labImage(request, output.note);
  await withSession(output, flags, async (session) => {
    const stored = await addToStore(session, name, source);
    output.result({ image: stored.name }, [stored.name]);
  });
}

async function run(context: LabContext, argv: string[]): Promise<void> {
  const { lab, settings, output } = context;
  // The command may not need nats-server, so a failed download is only a warning.
  await fetchNatsServer(context).catch((error: unknown) => output.note(`warning: ${messageOf(error)}`));
  output.exitCode = await lab.labRun(settings.home, argv);
}

async function exec({ lab, settings, output }: LabContext, [host = "", ...argv]: string[]): Promise<void> {
  output.exitCode = await lab.labExec(settings.home, host, argv);
}

async function stop({ lab, settings, output }: LabContext, [host = ""]: string[]): Promise<void> {
  await lab.labStop(settings.home, host);
  output.result({ host, state: "stopped" }, [`${host} is off.`]);
}

async function start({ lab, settings, output }: LabContext, [host = ""]: string[]): Promise<void> {
  await lab.labStart(settings.home, host);
  output.result({ host, state: "running" }, [`${host} is up.`]);
}

async function wipe({ lab, settings, output }: LabContext, [host = ""]: string[]): Promise<void> {
  await lab.labWipe(settings.home, host);
  output.result({ host, state: "running" }, [`${host} is a new machine.`]);
}

async function down({ lab, settings, output }: LabContext): Promise<void> {
  await lab.labDown(settings.home);
  output.result({ hosts: [] }, ["The lab is down."]);
}

async function tools({ lab, output }: LabContext): Promise<void> {
  const paths = await lab.labTools(output.note);
  output.result(paths, table(Object.entries(paths)));
}
