import type * as v1 from "../../../../lib/contracts/types.js";
import { summarise, toFailure } from "../../../../lib/errors.js";
import { renderScript } from "../../../../lib/hosts/render-script.js";
import type { ServiceContext } from "../../../../lib/service/service-context.js";
import { readFromHost } from "../../../../lib/steps/step.js";
import { clusterfileForSupport } from "../../cluster/export/desired-state.js";
import { offEventLoop } from "../../cluster/in-isolation.js";
import { factsOf, gatewaysOf, type Observed, type SeenHost } from "../../cluster/observed.js";
import { asHost } from "../../cluster/observer.js";
import type { Catalogue } from "../../engine/catalogue.js";
import { watchOperation } from "../../engine/journal/watch-operation.js";
import { makePlan, planDigest, summarisePlan } from "../../engine/make-plan.js";
import type { Task } from "../../planning/workflow.js";
import { asTheyEnd } from "../hosts/as-they-end.js";
import { describeCluster } from "./describe-cluster.js";

/** A file of the bundle, or why one is missing. */
export type Part = { name: string; text: string } | { gap: v1.Problem };

const RECENT_OPERATIONS = 10;
const HOSTS_AT_ONCE = 16;
const COLLECTING_SECONDS = 180;

export const jsonPart = (name: string, value: unknown): Part => ({
  name,
  text: `${JSON.stringify(value, undefined, 2)}\n`,
});

export const orGaps = (parts: Promise<Part[]>): Promise<Part[]> =>
  parts.catch((error: unknown) => toFailure(error).problems.map((gap) => ({ gap })));

async function partsFrom(
  context: ServiceContext,
  pool: string,
  host: SeenHost,
  script: string,
  folder: string,
): Promise<Part[]> {
  const text = renderScript(`services/orchestrator/api/reports/${script}`);
  const output = await readFromHost(
    { context, pool, host: asHost(host) },
    { title: "collecting logs", text },
    COLLECTING_SECONDS,
  );
  // The host chooses these names, and must not be able to place a file outside its folder.
  const safe = (name: string): string => name.replace(/[^\w./@-]|\.\./g, "_");
  return [...output.matchAll(/([^\0]+)\0([^\0]*)\0/g)].map(([, name = "", text = ""]) => ({
    name: `${folder}/${safe(name)}`,
    text,
  }));
}

export async function* hostParts(context: ServiceContext, pool: string, hosts: SeenHost[]): AsyncGenerator<Part> {
  const partsOf = async (host: SeenHost): Promise<Part[]> => {
    const gap = host.observation?.unreachable ?? host.observation?.error;
    if (gap) return [{ gap }];
    const folder = `hosts/${host.address.replaceAll(":", "-")}`;
    const facts = jsonPart(`${folder}/facts.json`, { ...factsOf(host), replica: host.replica });
    return [facts, ...(await orGaps(partsFrom(context, pool, host, "collect.sh", folder)))];
  };
  for await (const parts of asTheyEnd(hosts, HOSTS_AT_ONCE, partsOf)) yield* parts;
}

export async function clusterParts(context: ServiceContext, task: Task, observed: Observed): Promise<Part[]> {
  const { spec } = task.terms;
  const { live } = observed;
  const [master] = gatewaysOf(spec.name, observed);
  const plan = await makePlan(context, task, observed).then(
    (made) => summarisePlan(made, planDigest(made)),
    (error: unknown) => ({ problems: toFailure(error).problems }),
  );
  const exporter = offEventLoop(context, "cluster/export/desired-state.js", { clusterfileForSupport });
  const always = [
    { name: "Clusterfile", text: await exporter.clusterfileForSupport(spec, observed) },
    jsonPart("plan.json", plan),
  ];
  if (!live || !master) return [...always, ...observed.apiProblems.map((gap) => ({ gap }))];
  const overview = await orGaps(partsFrom(context, spec.agentPool, master, "overview.sh", "cluster"));
  return [...always, jsonPart("status.json", describeCluster(task, observed, live)), ...overview];
}

async function partsOfOperation({ bus }: ServiceContext, catalogue: Catalogue, id: string): Promise<Part[]> {
  const lines: string[] = [];
  for await (const { event } of watchOperation(bus, id, 0, undefined)) {
    if (!event) continue;
    const { time, type, host, phase, problems, log } = event;
    lines.push(
      [time, type.replace("EVENT_TYPE_", ""), host, phase, ...problems.map(summarise)].filter(Boolean).join(" "),
      log,
    );
  }
  const text = `${lines.filter(Boolean).join("\n")}\n`;
  return [jsonPart(`operations/${id}.json`, await catalogue.get(id)), { name: `operations/${id}.log`, text }];
}

export async function operationParts(
  context: ServiceContext,
  catalogue: Catalogue,
  spec: v1.ClusterSpec,
): Promise<Part[]> {
  const own = (await catalogue.list(spec.name)).filter(({ pool }) => pool === spec.agentPool);
  const recent = own.slice(0, RECENT_OPERATIONS).map(({ id }) => orGaps(partsOfOperation(context, catalogue, id)));
  return (await Promise.all(recent)).flat();
}
