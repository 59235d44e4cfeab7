import { buffer } from "node:stream/consumers";
import type { Problem, Recipe } from "../../../lib/contracts/types.js";
import { problem, SlipwayError } from "../../../lib/errors.js";
import { imageKey } from "../../../lib/images/reference.js";
import { scrubProblems } from "../../../lib/secrets/scrub.js";
import { secretsOf } from "../../../lib/secrets/secrets-of.js";
import { fetchBlob } from "../../../lib/service/image-client.js";
import type { ServiceContext } from "../../../lib/service/service-context.js";
import { inIsolation } from "./in-isolation.js";
import type { ReadClusterfile } from "./read-clusterfile.js";

export interface LoadedRecipe {
  recipe: Recipe | undefined;
  problems: Problem[];
  warnings: Problem[];
}

/** Bad input comes back as problems, to be reported together with what the hosts show. */
export async function loadRecipe(
  context: ServiceContext,
  clusterfile: Pick<ReadClusterfile, "spec" | "listed" | "file" | "imageLine">,
): Promise<LoadedRecipe> {
  const { spec, listed, file, imageLine: line } = clusterfile;
  if (!spec.image) return { recipe: undefined, problems: [], warnings: [] };
  context.accessScope.requireImage(spec.image);
  const record = await context.records.images.get(imageKey(spec.image));
  if (!record) {
    const message = `the image ${spec.image} is not in the image store`;
    const next = "get it with `slipway image create`, `load` or `pull`; `slipway image ls` shows what is there";
    return {
      recipe: undefined,
      problems: [problem({ code: "IMAGE_NOT_FOUND", file, line, message, next })],
      warnings: [],
    };
  }
  const readBlob = async (digest: string): Promise<Uint8Array> =>
    buffer(await fetchBlob(context, spec.agentPool, record.holders, digest));
  try {
    const { recipe, warnings } = await inIsolation(context).recipeFor({ ...spec, hosts: listed }, record, readBlob);
    return { recipe, problems: [], warnings: scrubProblems(warnings, secretsOf(spec)) };
  } catch (error) {
    if (!(error instanceof SlipwayError) || error.kind !== "FAILURE_KIND_INPUT") throw error;
    return { recipe: undefined, problems: scrubProblems(error.problems, secretsOf(spec)), warnings: [] };
  }
}
