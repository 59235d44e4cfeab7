import type { LocalVolume } from "../../../lib/contracts/types.js";
import { renderScript } from "../../../lib/hosts/render-script.js";
import { surveyStorage, surveyVolumes } from "../../../lib/service/calls.js";
import { callService } from "../../../lib/service/link-calls.js";
import type { ServiceContext } from "../../../lib/service/service-context.js";
import { readFromHost } from "../../../lib/steps/run-script.js";
import type { Intent } from "../intent/intent.js";
import { installationOf } from "../operations/cluster-lock.js";
import { unwantedHosts } from "./observe-leaving.js";
import { factsOf, type SeenHost } from "./observed.js";
import { asHost, type Observer } from "./observer.js";

const SEARCH_DEADLINE_SECONDS = 120;

/** Keeps those of the host's volumes that hold data. `pathToCheck` stays set where the host could not be asked. */
async function checkOnHost(
  context: ServiceContext,
  pool: string,
  host: SeenHost,
  volumes: LocalVolume[],
): Promise<LocalVolume[]> {
  const paths = [...new Set(volumes.flatMap(({ pathToCheck }) => pathToCheck || []))];
  if (paths.length === 0 || !factsOf(host)) return volumes;
  const text = renderScript("services/orchestrator/observe/find-data.sh", { paths });
  const script = { title: "looking for volumes' data", text };
  const output = await readFromHost({ context, pool, host: asHost(host) }, script, SEARCH_DEADLINE_SECONDS);
  const withData = new Set(output.match(/^\d+$/gm)?.map((index) => paths[Number(index)]));
  return volumes
    .filter(({ pathToCheck }) => !pathToCheck || withData.has(pathToCheck))
    .map((volume) => ({ ...volume, pathToCheck: "" }));
}

/** The data that the request would move or lose. */
export async function observeData(
  context: ServiceContext,
  intent: Intent,
  { observed, gateways }: Observer,
): Promise<void> {
  const { spec, storage, problems } = intent;
  const hosts = unwantedHosts(intent, observed);
  const nodes = hosts.flatMap(({ node }) => node?.name ?? []);
  if (problems.length > 0 || !(storage || nodes.length > 0) || !(observed.live || storage?.access.kubeconfig)) return;
  const holder = `${await installationOf(context)}/${spec.name}`;
  if (storage) {
    observed.storage = await callService(context, spec.agentPool, surveyStorage, { ...storage, gateways, holder });
    return;
  }
  const survey = await callService(context, spec.agentPool, surveyVolumes, { nodes, gateways, holder });
  const volumesOn = (host: SeenHost): LocalVolume[] => survey.volumes.filter(({ node }) => node === host.node?.name);
  const checked = await Promise.all(hosts.map((host) => checkOnHost(context, spec.agentPool, host, volumesOn(host))));
  observed.volumes = { ...survey, volumes: checked.flat() };
}
