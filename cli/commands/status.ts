import pLimit from "p-limit";
import { formatBytes } from "../../lib/bytes.js";
import type {
  ClusterSummary,
  GetClusterResponse,
  GetSupportBundleRequest,
  ListClustersResponse,
  Problem,
} from "../../lib/contracts/types.js";
import { asError, badInput, type ProblemFields, toFailure } from "../../lib/errors.js";
import { everyPage } from "../../lib/grpc/every-page.js";
import { type CliCommand, type GlobalFlags, notEmpty } from "../arguments/command.js";
import { targetOf } from "../arguments/local-files.js";
import {
  type FileFlags,
  fileOption,
  type SelectionFlags,
  selectionOf,
  selectionOptions,
  targetFileOption,
} from "../arguments/options.js";
import { clusterJson, renderClusters, renderLook } from "../output/fleet.js";
import type { Output } from "../output/output.js";
import { problemJson } from "../output/problems.js";
import { checkDestination, replaceFile } from "../output/replace-file.js";
import { renderStatus, statusJson } from "../output/status.js";
import { type Session, withSession } from "../session/session.js";
import { chunksOf } from "../transfer/chunks-of.js";

const SOMETHING_TO_SEE = 4;
const NOT_OBSERVED = 1;
// This stays well below the calls that a server accepts in one burst.
const LOOKS_AT_ONCE = 64;
const LOOK_LIMIT_MINUTES = 15;
const TIMED_OUT: ProblemFields = {
  code: "CHECK_TIMED_OUT",
  message: `the cluster did not answer within ${LOOK_LIMIT_MINUTES} minutes`,
  next: "read the logs of its pool's services",
};

const UNCHECKED: Omit<ClusterSummary, "name"> = {
  ...{ pool: "", health: "unknown", stale: false, check: undefined, lastOperation: undefined },
  ...{ lastBackupAt: "", backupEverySeconds: 0 },
};

const hasFindings = ({ problems, drift }: GetClusterResponse): boolean => problems.length + drift.length > 0;

async function saveSupportBundle(
  { api, output }: Session,
  request: GetSupportBundleRequest,
  file: string,
): Promise<void> {
  const gaps: Problem[] = [];
  const chunks = chunksOf(api.clusters.getSupportBundle(request), (piece) => gaps.push(...piece.gaps));
  const sizeBytes = await replaceFile(file, chunks, { mode: 0o600 });
  output.problems(gaps, "warning");
  output.result({ file, sizeBytes, gaps: gaps.map(problemJson) }, [
    `Saved ${file} (${formatBytes(sizeBytes)}). Review it before you send it: logs may hold secrets that Slipway cannot recognise.`,
  ]);
}

async function listClusters({ api }: Session): Promise<ListClustersResponse[]> {
  return everyPage((page) => api.clusters.listClusters(page));
}

async function showClusters(session: Session): Promise<void> {
  // A server of an earlier release gives only the names, and must not seem to have no clusters.
  const all = (await listClusters(session)).flatMap(({ names, clusters }) =>
    names.map((name, index) => clusters[index] ?? { ...UNCHECKED, name }),
  );
  session.output.result(all.map(clusterJson), renderClusters(all, Date.now()));
}

/** Prints each cluster as soon as it has answered, so that a site which is down holds up no other. */
async function lookAtAll(session: Session, failsOnProblems: boolean): Promise<void> {
  const { api, output } = session;
  const lookAt = async (name: string): Promise<object> => {
    const deadline = AbortSignal.timeout(LOOK_LIMIT_MINUTES * 60_000);
    try {
      const status = await api.clusters.getCluster({ cluster: name, clusterfile: undefined }, deadline);
      if (!output.json) output.print(renderLook(name, status, status.problems));
      if (failsOnProblems && hasFindings(status)) output.exitCode ||= SOMETHING_TO_SEE;
      return { ...statusJson(status), observed: true };
    } catch (error) {
      const problems = (deadline.aborted ? [TIMED_OUT] : toFailure(error).problems).map(asError);
      if (!output.json) output.print(renderLook(name, undefined, problems));
      output.exitCode = NOT_OBSERVED;
      return { name, observed: false, problems: problems.map(problemJson), drift: [] };
    }
  };
  const names = (await listClusters(session)).flatMap((page) => page.names);
  const limited = pLimit(LOOKS_AT_ONCE);
  const looks = await Promise.all(names.map((name) => limited(lookAt, name)));
  output.result(looks, names.length > 0 ? [] : renderClusters([], Date.now()));
}

function refuseOneCluster(what: string, { cluster, file }: FileFlags): void {
  if (cluster === undefined && file === undefined) return;
  const message = `${what} covers every cluster on record, so it takes neither --cluster nor -f`;
  throw badInput({ code: "USAGE", message, next: "for one cluster, run `slipway status --cluster NAME`" });
}

export function addStatusCommands(program: CliCommand, output: Output): void {
  program
    .command("clusters")
    .description("list every cluster with what its latest check found, without logging in to any host")
    .example("--json")
    .run((flags: GlobalFlags) => {
      refuseOneCluster("`slipway clusters`", flags);
      return withSession(output, flags, showClusters);
    });

  program
    .command("status")
    .description("show a cluster's live state, its problems, and how to fix them")
    .with(fileOption("the Clusterfile to compare the cluster with (default: the one last applied)"))
    .option("--check", "exit with status 4 if there is a problem or drift")
    .option("--all", "look at every cluster on record, in parallel")
    .example("--json")
    .run(async (flags: FileFlags & { check?: boolean; all?: boolean }) => {
      if (flags.all) {
        refuseOneCluster("--all", flags);
        return withSession(output, flags, (session) => lookAtAll(session, flags.check ?? false));
      }
      const target = await targetOf(flags);
      await withSession(output, flags, async ({ api }) => {
        const cluster = await api.clusters.getCluster(target);
        output.result(statusJson(cluster), renderStatus(cluster));
        if (flags.check && hasFindings(cluster)) output.exitCode = SOMETHING_TO_SEE;
      });
    });

  program
    .command("clusterfile")
    .description("print a Clusterfile that describes the cluster as it is now, without its secrets")
    .with(targetFileOption)
    .example("--cluster my-cluster")
    .run(async (flags: FileFlags) => {
      const target = await targetOf(flags);
      await withSession(output, flags, async ({ api }) => {
        const exported = await api.clusters.getClusterfile(target);
        if (output.json) output.result(exported, []);
        else output.verbatim(exported.clusterfile);
      });
    });

  program
    .command("support-bundle")
    .description("collect host facts, logs and recent operations in one archive, with known secrets removed")
    .requiredOption("--to <file>", "the .tar.gz file to write", notEmpty)
    .with(selectionOptions, targetFileOption)
    .example("--to bundle.tar.gz")
    .run(async (flags: FileFlags & SelectionFlags & { to: string }) => {
      const request = { ...(await targetOf(flags)), hosts: selectionOf(flags) };
      await checkDestination(flags.to);
      await withSession(output, flags, (session) => saveSupportBundle(session, request, flags.to));
    });
}
