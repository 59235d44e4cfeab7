import { pipeline, type Readable } from "node:stream";
import { createGzip } from "node:zlib";
import { pack } from "tar-stream";
import { publishAudit } from "../../../../lib/bus/audit.js";
import type * as v1 from "../../../../lib/contracts/types.js";
import { FORMAT_VERSION } from "../../../../lib/format-version.js";
import { type Secrets, scrubWidely } from "../../../../lib/secrets/scrub.js";
import { secretsOf } from "../../../../lib/secrets/secrets-of.js";
import type { ServiceContext } from "../../../../lib/service/service-context.js";
import { addressesOf, isManaged } from "../../cluster/observed.js";
import { Observer } from "../../cluster/observer.js";
import { selectHosts } from "../../cluster/select-hosts.js";
import type { Catalogue } from "../../engine/catalogue.js";
import { readAsApplied } from "../../workflows/apply.js";
import { clusterParts, hostParts, jsonPart, operationParts, orGaps, type Part } from "./bundle-parts.js";

/** JSON is scrubbed value by value, so that it stays JSON, and so that no escape hides a secret. */
function scrubbed(name: string, text: string, secrets: Secrets): string {
  if (!name.endsWith(".json")) return scrubWidely(text, secrets);
  const hide = (_key: string, value: unknown): unknown =>
    typeof value === "string" ? scrubWidely(value, secrets) : value;
  return `${JSON.stringify(JSON.parse(text, hide), undefined, 2)}\n`;
}

function archiveOf(files: AsyncIterable<{ name: string; text: string }>): Readable {
  const archive = pack();
  const fill = async (): Promise<void> => {
    for await (const { name, text } of files) {
      await new Promise<void>((stored, reject) =>
        archive.entry({ name, mode: 0o600 }, text, (error) => (error ? reject(error) : stored())),
      );
    }
    archive.finalize();
  };
  const packed = createGzip();
  fill().catch((error: Error) => packed.destroy(error));
  // The reader of the pipeline's end sees any error.
  return pipeline(archive as unknown as Readable, packed, () => undefined);
}

/** Streams a support bundle. A part that cannot be collected is listed as a gap, and stops no other part. */
export async function* supportBundle(
  context: ServiceContext,
  catalogue: Catalogue,
  request: v1.GetSupportBundleRequest,
  caller: string,
): AsyncGenerator<v1.GetSupportBundleResponse> {
  const task = await readAsApplied(context, request);
  const { spec, recipe } = task.terms;
  const { name: cluster, agentPool: pool } = spec;
  const observer = new Observer(context, spec);
  const { observed } = observer;
  await observer.findCluster();
  const all = [...observed.hosts.values()].filter(isManaged);
  const chosen = new Set(
    addressesOf(
      selectHosts(
        all.map((host) => host.spec),
        request.hosts,
      ),
    ),
  );
  await publishAudit(context.bus, "support-bundle-read", { cluster, pool, caller });
  // The plan and the status need every member, whichever hosts' logs were asked for.
  await observer.lookAt((host) => all.includes(host));

  const gaps: v1.Problem[] = [];
  async function* parts(): AsyncGenerator<Part> {
    yield* await orGaps(observer.lookAtReplicas().then(() => []));
    yield* await orGaps(clusterParts(context, task, observed));
    yield* await orGaps(operationParts(context, catalogue, spec));
    yield* hostParts(
      context,
      pool,
      all.filter(({ address }) => chosen.has(address)),
    );
    yield jsonPart("bundle.json", { version: FORMAT_VERSION, cluster, createdAt: new Date().toISOString(), gaps });
  }
  const secrets = secretsOf(spec, recipe);
  async function* files(): AsyncGenerator<{ name: string; text: string }> {
    for await (const part of parts()) {
      if ("gap" in part) gaps.push(part.gap);
      else yield { name: `${cluster}/${part.name}`, text: scrubbed(part.name, part.text, secrets) };
    }
  }
  for await (const chunk of archiveOf(files())) yield { chunk, gaps: [] };
  yield { chunk: new Uint8Array(), gaps };
}
