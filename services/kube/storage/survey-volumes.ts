import { storageAccessCodec, storageGoalCodec } from "../../../lib/contracts/codecs.js";
import type { Evacuation, Problem, VolumeQuery, VolumeSurvey } from "../../../lib/contracts/types.js";
import { problem, toFailure } from "../../../lib/errors.js";
import { explain, type KubernetesApi } from "../access/kubernetes-api.js";
import { ordinalsBelow, type Workload } from "./database/workload.js";
import { findVolumes, type Replica } from "./local-volumes.js";
import { withDatabase } from "./open-database.js";
import { describeStorage } from "./survey-storage.js";

/** Only the highest ordinals can leave a StatefulSet, and no more of them are removed than must be. */
async function evacuate(
  api: KubernetesApi,
  workload: Workload,
  ordinals: number[],
  holder: string,
): Promise<Evacuation> {
  const { title } = workload;
  const replicas = Math.min(...ordinals, workload.replicas);
  const bystanders = ordinalsBelow(workload.replicas).filter(
    (ordinal) => ordinal > replicas && !ordinals.includes(ordinal),
  );
  const blocked = (obstacles: Problem[]): Evacuation => ({ workload: title, survey: undefined, obstacles });
  if (replicas === 0 || bystanders.length > 0) {
    const others =
      replicas === 0 ? "no replica would be left" : `${workload.podNames(bystanders)} would have to go too`;
    const next =
      replicas === 0
        ? "keep this host"
        : `keep this host, or run \`slipway storage scale ${title} --replicas ${replicas}\` first`;
    return blocked([
      problem({ code: "NOT_HIGHEST_ORDINAL", message: `only the highest ordinals can leave, so ${others}`, next }),
    ]);
  }
  const goal = storageGoalCodec.create({ workload: title, replicas });
  try {
    const survey = await withDatabase(api, title, storageAccessCodec.create(), (opened) =>
      describeStorage(opened, goal, holder),
    );
    return survey.obstacles.length > 0 ? blocked(survey.obstacles) : { workload: title, survey, obstacles: [] };
  } catch (error) {
    return blocked(toFailure(explain(error)).problems);
  }
}

/** Describes the data that would be lost with these nodes, and how the databases among it can be moved first. */
export async function describeVolumes(api: KubernetesApi, { nodes, holder }: VolumeQuery): Promise<VolumeSurvey> {
  const found = await findVolumes(api, nodes);
  const replicas = found.flatMap(({ replica, isSpent: spent }) => (replica && !spent ? replica : []));
  const evacuations = [...new Set(replicas.map(({ workload }) => workload))].map((workload) =>
    evacuate(
      api,
      workload,
      replicas.filter((each) => each.workload === workload).map(({ ordinal }) => ordinal),
      holder,
    ),
  );
  const surveyed = await Promise.all(evacuations);
  // An unmarked claim that an earlier replica left behind holds nothing that a scale-in would move.
  const isLeftOver = ({ workload, ordinal }: Replica): boolean =>
    ordinal >= workload.replicas &&
    surveyed.some((each) => each.workload === workload.title && each.survey?.leaving.includes(ordinal) === false);
  const volumes = found.map(({ replica, ...volume }) =>
    replica && isLeftOver(replica) ? { ...volume, workload: "" } : volume,
  );
  return { volumes, evacuations: surveyed };
}
