import type { Command } from "commander";
import type { Clusterfile, PlanRequest } from "../../lib/contracts/types.js";
import { loadClusterfile } from "../arguments/local-files.js";
import { addLoginOptions, type LoginFlags } from "../arguments/login-flags.js";
import {
  addAllowRemovalOption,
  addChangeOptions,
  addFileOption,
  addHostOptions,
  addOnFailureOption,
  addWaiveOption,
  type ChangeFlags,
  type HostFlags,
  onFailureOf,
  requireFile,
  waiversOf,
} from "../arguments/options.js";
import { changeCluster, fetchPlan, UNSENT } from "../operations/change-cluster.js";
import type { Output } from "../output/output.js";
import { planJson, renderPlan } from "../output/plan.js";
import { withSession } from "../session/session.js";

type RunFlags = ChangeFlags & HostFlags & LoginFlags & { file?: string };

function applyRequest(flags: ChangeFlags, clusterfile: Clusterfile, keepUnlisted = false): PlanRequest {
  const { cluster = "", allowRemoval = false } = flags;
  return {
    apply: {
      ...UNSENT,
      clusterfile,
      keepUnlisted,
      cluster,
      allowRemoval,
      onFailure: onFailureOf(flags),
      waivedChecks: waiversOf(flags),
    },
  };
}

export function addApplyCommands(program: Command, output: Output): void {
  const plan = program.command("plan").description("show what apply would do, and change nothing");
  addAllowRemovalOption(addFileOption(addWaiveOption(plan), "the Clusterfile")).action(async () => {
    const flags = plan.optsWithGlobals<ChangeFlags>();
    const request = applyRequest(flags, await loadClusterfile(requireFile(plan)));
    await withSession(output, flags, async (session) => {
      const summary = await fetchPlan(session, request);
      output.result(planJson(summary), renderPlan(summary));
      output.problems(summary.warnings, "warning");
    });
  });

  const apply = program.command("apply").description("install a cluster, or make it match its Clusterfile");
  addOnFailureOption(
    addChangeOptions(addAllowRemovalOption(addFileOption(addWaiveOption(apply), "the Clusterfile"))),
  ).action(async () => {
    const flags = apply.optsWithGlobals<ChangeFlags>();
    await changeCluster(output, flags, applyRequest(flags, await loadClusterfile(requireFile(apply))));
  });

  const run = program.command("run").description("install a cluster from flags; it never removes a host");
  const saidByTheFile = [
    "masters",
    "nodes",
    ...addLoginOptions(addHostOptions(run.argument("[image]", "the cluster image"))),
  ] as const;
  addFileOption(run, "a Clusterfile, instead of the image and the flags above");
  addOnFailureOption(addChangeOptions(addWaiveOption(run))).action(async (image?: string) => {
    const flags = run.optsWithGlobals<RunFlags>();
    if (flags.file && (image !== undefined || saidByTheFile.some((name) => flags[name] !== undefined))) {
      run.error("-f takes no image, host, SSH or env flags beside it");
    }
    await changeCluster(output, flags, applyRequest(flags, await clusterfileToRun(run, image, flags), true));
  });
}

async function clusterfileToRun(run: Command, image: string | undefined, flags: RunFlags): Promise<Clusterfile> {
  if (flags.file) return loadClusterfile(flags.file);
  const { clusterfileFromFlags } = await import("../arguments/clusterfile-from-flags.js");
  return clusterfileFromFlags(image ?? run.error("an image is needed, or a Clusterfile with -f"), flags);
}
