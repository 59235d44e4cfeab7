import type { Command } from "commander";
import type { Clusterfile, PlanRequest } from "../../lib/contracts/types.js";
import { imageNamedIn, loadClusterfile } from "../arguments/local-files.js";
import { addLoginOptions, type LoginFlags } from "../arguments/login-flags.js";
import {
  addChangeOptions,
  addFileOption,
  addHostOptions,
  addInsecureOption,
  addOnFailureOption,
  addRemovalOptions,
  addWaiveOption,
  type ChangeFlags,
  type HostFlags,
  onFailureOf,
  parseEnv,
  repeated,
  requireFile,
  waiversOf,
} from "../arguments/options.js";
import { pullIfMissing } from "../images/store.js";
import { planJson, renderPlan } from "../output/operation.js";
import type { Output } from "../output/output.js";
import { changeCluster, fetchPlan, UNSENT } from "../session/change-cluster.js";
import { type Session, withSession } from "../session/session.js";

type ApplyFlags = ChangeFlags & { relaunch?: boolean; insecure?: boolean };
type RunFlags = ApplyFlags & HostFlags & LoginFlags & { file?: string; apps?: string[] };
type Request = (session: Session) => Promise<PlanRequest>;

function applyRequest(flags: ApplyFlags, clusterfile: Clusterfile, keepUnlisted = false): Request {
  const { cluster = "", allowRemoval = false, abandonVolumes = false, relaunch = false } = flags;
  const terms = {
    cluster,
    allowRemoval,
    abandonVolumes,
    relaunch,
    onFailure: onFailureOf(flags),
    waivedChecks: waiversOf(flags),
  };
  return async (session) => {
    await pullIfMissing(session, await imageNamedIn(clusterfile), flags.insecure);
    return { apply: { ...UNSENT, clusterfile, keepUnlisted, ...terms } };
  };
}

function launchRequest(image: string, flags: RunFlags): Request {
  const { cluster = "", relaunch = false } = flags;
  const [env, apps] = [parseEnv(flags.env), flags.apps?.flatMap((names) => names.split(",")) ?? []];
  return async (session) => {
    await pullIfMissing(session, image, flags.insecure);
    return { launchApps: { ...UNSENT, cluster, image, env, apps, relaunch } };
  };
}

function addImageOptions(command: Command): Command {
  return addInsecureOption(addWaiveOption(command)).option(
    "--relaunch",
    "launch the image's apps even if the cluster has them as they are",
  );
}

export function addApplyCommands(program: Command, output: Output): void {
  const plan = program.command("plan").description("show what apply would do, and change nothing");
  addRemovalOptions(addFileOption(addImageOptions(plan), "the Clusterfile")).action(async () => {
    const flags = plan.optsWithGlobals<ApplyFlags>();
    const request = applyRequest(flags, await loadClusterfile(requireFile(plan)));
    await withSession(output, flags, async (session) => {
      const summary = await fetchPlan(session, await request(session));
      output.result(planJson(summary), renderPlan(summary));
      output.problems(summary.warnings, "warning");
    });
  });

  const apply = program
    .command("apply")
    .description("install a cluster, make it match its Clusterfile, or launch an app image");
  addOnFailureOption(
    addChangeOptions(addRemovalOptions(addFileOption(addImageOptions(apply), "the Clusterfile"))),
  ).action(async () => {
    const flags = apply.optsWithGlobals<ApplyFlags>();
    await changeCluster(output, flags, applyRequest(flags, await loadClusterfile(requireFile(apply))));
  });

  const run = program
    .command("run")
    .description("install a cluster from flags, or launch an app image; it never removes a host");
  const logins = addLoginOptions(addHostOptions(run.argument("[image]", "the cluster image, or an app image")));
  addFileOption(run, "a Clusterfile, instead of the image and the flags above");
  run.option("--apps <names>", "of an app image, launch these, in this order", repeated);
  addOnFailureOption(addChangeOptions(addImageOptions(run))).action(async (image?: string) => {
    const flags = run.optsWithGlobals<RunFlags>();
    const given = (["masters", "nodes", ...logins] as const).filter((name) => flags[name] !== undefined);
    if (flags.file && (image !== undefined || given.length > 0))
      run.error("-f takes no image, host, SSH or env flags beside it");
    const namesHosts = flags.file || given.some((name) => name !== "env");
    if (flags.apps && namesHosts) run.error("--apps goes with an app image, and no host flags");
    const request =
      image && !namesHosts
        ? launchRequest(image, flags)
        : applyRequest(flags, await clusterfileToRun(run, image, flags), true);
    await changeCluster(output, flags, request);
  });
}

async function clusterfileToRun(run: Command, image: string | undefined, flags: RunFlags): Promise<Clusterfile> {
  if (flags.file) return loadClusterfile(flags.file);
  const { clusterfileFromFlags } = await import("../arguments/hosts-from-flags.js");
  return clusterfileFromFlags(image ?? run.error("an image is needed, or a Clusterfile with -f"), flags);
}
