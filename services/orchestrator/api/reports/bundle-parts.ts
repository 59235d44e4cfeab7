import type * as v1 from "../../../../lib/contracts/types.js";
import { summarise, toFailure } from "../../../../lib/errors.js";
import { renderScript } from "../../../../lib/hosts/render-script.js";
import type { ServiceContext } from "../../../../lib/service/service-context.js";
import { readFromHost } from "../../../../lib/steps/run-script.js";
import type { Intent } from "../../cluster/desired-cluster.js";
import { renderClusterfile } from "../../cluster/export/render-clusterfile.js";
import { factsOf, gatewaysOf, type Observed, type SeenHost } from "../../cluster/observed.js";
import { asHost } from "../../cluster/observer.js";
import type { Catalogue } from "../../engine/catalogue.js";
import { watchOperation } from "../../engine/journal/watch-operation.js";
import { makePlan, planDigest, summarisePlan } from "../../engine/make-plan.js";
import { asTheyEnd } from "../hosts/as-they-end.js";
import { describeCluster } from "./describe-cluster.js";
import { desiredState } from "./export-clusterfile.js";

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
  // A host names these files, and must not place one outside its folder.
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

/** The Clusterfile's scripts and files stay out: what is secret in them can only be guessed. */
function clusterfilePart(own: v1.ClusterSpec, observed: Observed): Part {
  const { spec, secrets } = desiredState(own, observed, true);
  const hooks = spec.hooks.map((hook) => ({ ...hook, script: "[left out]" }));
  const configs = spec.configs.map((config) => ({ ...config, data: "[left out]" }));
  return { name: "Clusterfile", text: renderClusterfile({ ...spec, hooks, configs, application: undefined }, secrets) };
}

export async function clusterParts(context: ServiceContext, intent: Intent, observed: Observed): Promise<Part[]> {
  const { spec } = intent;
  const { live } = observed;
  const [master] = gatewaysOf(spec.name, observed);
  const plan = await makePlan(context, intent, observed).then(
    (made) => summarisePlan(made, planDigest(made)),
    (error: unknown) => ({ problems: toFailure(error).problems }),
  );
  const always = [clusterfilePart(spec, observed), jsonPart("plan.json", plan)];
  if (!live || !master) return [...always, ...observed.apiProblems.map((gap) => ({ gap }))];
  const overview = await orGaps(partsFrom(context, spec.agentPool, master, "overview.sh", "cluster"));
  return [...always, jsonPart("status.json", describeCluster(intent, observed, live)), ...overview];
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
