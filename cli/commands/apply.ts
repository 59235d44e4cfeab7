import type { Clusterfile } from "../../lib/contracts/types.js";
import { type CliCommand, notEmpty, type OptionGroup, repeated, splitAtCommas } from "../arguments/command.js";
import { imagesNamedIn, loadClusterfile, readLocalFile } from "../arguments/local-files.js";
import { addLoginOptions, type LoginFlags } from "../arguments/login-flags.js";
import {
  abandonOption,
  type ChangeFlags,
  changeOptions,
  fileOption,
  type HostFlags,
  hostOptions,
  insecureOption,
  onFailureOf,
  onFailureOption,
  parseEnv,
  requireFile,
  verboseOption,
  waiveOption,
  waiversOf,
} from "../arguments/options.js";
import { changeFleet } from "../fleet/change-fleet.js";
import { isFolder, type MemberFlags, readFolder, selectMembers } from "../fleet/members.js";
import { planFleet, type Request, reportPlans } from "../fleet/plan-fleet.js";
import { refuseWaveFlags, skipOption, type WaveFlags, waveOptions } from "../fleet/waves.js";
import { pullIfMissing } from "../images/store.js";
import { planJson } from "../output/operation.js";
import type { Output } from "../output/output.js";
import { isEmptyPlan, renderPlan } from "../output/plan.js";
import { changeCluster, fetchPlan, type StartWorkflow, type Terms } from "../session/change-cluster.js";
import { type Session, withSession } from "../session/session.js";

type ApplyFlags = ChangeFlags & { relaunch?: boolean };
type PlanFlags = ApplyFlags & MemberFlags & { check?: boolean };
type RunFlags = ApplyFlags &
  HostFlags &
  LoginFlags & { apps?: string[]; namespace?: string; values?: string; resetSettings?: boolean };

const CHANGES_FOUND = 4;

const imageOptions: OptionGroup = (command) =>
  command
    .with(waiveOption, insecureOption)
    .option("--relaunch", "launch the image's apps again, even if they have not changed");

const applyOptions: OptionGroup = (command) =>
  command
    .with(fileOption("the Clusterfile, a folder of them, or - for standard input"), imageOptions, abandonOption)
    .option(
      "--allow-removal",
      "allow removing running masters, many workers, apps, or hosts that were added without this Clusterfile",
    );

function applyTerms(
  flags: ApplyFlags,
  clusterfile: Clusterfile,
  { keepUnlisted } = { keepUnlisted: false },
): (session: Session) => Promise<Terms<"apply">> {
  const { cluster = "", allowRemoval = false, abandonVolumes = false, relaunch = false } = flags;
  const [onFailure, waivedChecks] = [onFailureOf(flags), waiversOf(flags)];
  return async (session) => {
    for (const image of await imagesNamedIn(clusterfile)) await pullIfMissing(session, image, flags.insecure);
    return { cluster, clusterfile, keepUnlisted, allowRemoval, abandonVolumes, relaunch, onFailure, waivedChecks };
  };
}

/** A flag that gives up a safeguard must name the cluster that it is meant for. */
function requireOneTarget(command: CliCommand, { allowRemoval, abandonVolumes, cluster }: ApplyFlags): void {
  if ((allowRemoval || abandonVolumes) && !cluster)
    command.error("with a folder, --allow-removal and --abandon-volumes need --cluster");
}

async function planFolder(output: Output, folder: string, flags: PlanFlags): Promise<void> {
  const members = selectMembers(await readFolder(folder), flags);
  await withSession(output, flags, async (session) => {
    const requests: Request<"apply">[] = [];
    for (const member of members)
      requests.push({ ...member, terms: await applyTerms(flags, member.clusterfile)(session) });
    const planned = await planFleet(session, "apply", requests, flags);
    reportPlans(output, planned);
    if (flags.check && planned.some(({ plan }) => !isEmptyPlan(plan))) output.exitCode = CHANGES_FOUND;
  });
}

async function applyFolder(output: Output, folder: string, flags: ApplyFlags & WaveFlags): Promise<void> {
  const members = await readFolder(folder);
  await changeFleet(output, flags, {
    workflow: "apply",
    members: async () => members,
    terms: (session, { clusterfile }) => applyTerms(flags, clusterfile)(session),
  });
}

export function addApplyCommands(program: CliCommand, start: StartWorkflow<"apply">, output: Output): void {
  const plan = program.command("plan");
  plan
    .description("show what `apply` would do, without changing anything")
    .with(applyOptions, skipOption, verboseOption)
    .option("--check", "exit 4 if `apply` would change anything")
    .example("-f Clusterfile")
    .run(async (flags: PlanFlags) => {
      const file = requireFile(plan);
      if (isFolder(file)) {
        requireOneTarget(plan, flags);
        return planFolder(output, file, flags);
      }
      refuseWaveFlags(plan, flags);
      const terms = applyTerms(flags, await loadClusterfile(file));
      await withSession(output, flags, async (session) => {
        const summary = await fetchPlan(session, "apply", await terms(session));
        output.result(planJson(summary), renderPlan(summary, flags));
        output.problems(summary.warnings, "warning");
        if (flags.check && !isEmptyPlan(summary)) output.exitCode = CHANGES_FOUND;
      });
    });

  const apply = program.command("apply");
  apply
    .description("install, scale or repair a cluster so that it matches its Clusterfile, or launch an app image")
    .with(applyOptions, changeOptions, onFailureOption, waveOptions)
    .example("-f Clusterfile --yes")
    .run(async (flags: ApplyFlags & WaveFlags) => {
      const file = requireFile(apply);
      if (isFolder(file)) {
        requireOneTarget(apply, flags);
        return applyFolder(output, file, flags);
      }
      refuseWaveFlags(apply, flags);
      await start(flags, applyTerms(flags, await loadClusterfile(file)));
    });
}

/** With hosts or a Clusterfile, `run` is an `apply` that keeps unlisted hosts. With only an image, it launches apps. */
export function addRunCommand(program: CliCommand, launchApps: StartWorkflow<"launchApps">, output: Output): void {
  const run = program
    .command("run")
    .description("install a cluster from flags instead of a Clusterfile, or launch an app image; never removes a host")
    .argument("[image]", "a cluster image to install, or an app image to launch on an existing cluster")
    .with(hostOptions);
  const loginFlagNames = addLoginOptions(run);
  run
    .with(fileOption("a Clusterfile to use instead of the image and the flags above"))
    .option("--apps <names>", "launch only these apps of an app image, in this order", repeated)
    .option("--namespace <name>", "the namespace of an app image's charts, and of its objects that name none", notEmpty)
    .option("--values <file>", "Helm values for an app image, which are merged over the remembered ones", notEmpty)
    .option("--reset-settings", "forget the values, env and files that the app image was given earlier")
    .with(imageOptions, changeOptions, onFailureOption)
    .example("kubernetes:v1.34.3 --masters 192.0.2.1 --nodes 192.0.2.10-192.0.2.12 --pk ~/.ssh/id_ed25519")
    .run(async (flags: RunFlags, image?: string) => {
      const given = (["masters", "nodes", ...loginFlagNames] as const).filter((name) => flags[name] !== undefined);
      if (flags.file && (image !== undefined || given.length > 0))
        run.error("-f cannot be combined with an image, or with host, SSH or env flags");
      const namesHosts = flags.file || given.some((name) => name !== "env");
      if (flags.apps && namesHosts)
        run.error("--apps needs an app image, and cannot be combined with -f or host flags");
      if ((flags.namespace || flags.values || flags.resetSettings) && namesHosts)
        run.error(
          "--namespace, --values and --reset-settings need an app image, and cannot be combined with -f or host flags",
        );
      if (!image || namesHosts) {
        const clusterfile = await clusterfileToRun(run, image, flags);
        return changeCluster(output, "apply")(flags, applyTerms(flags, clusterfile, { keepUnlisted: true }));
      }
      const { cluster = "", relaunch = false, namespace = "", resetSettings = false } = flags;
      const [env, values] = [parseEnv(flags.env), flags.values ? readLocalFile(flags.values) : ""];
      await launchApps(flags, async (session) => {
        await pullIfMissing(session, image, flags.insecure);
        return { cluster, image, env, apps: splitAtCommas(flags.apps), relaunch, namespace, values, resetSettings };
      });
    });
}

async function clusterfileToRun(run: CliCommand, image: string | undefined, flags: RunFlags): Promise<Clusterfile> {
  if (flags.file) return loadClusterfile(flags.file);
  const { clusterfileFromFlags } = await import("../arguments/hosts-from-flags.js");
  return clusterfileFromFlags(image ?? run.error("an image is needed, or a Clusterfile with -f"), flags);
}
