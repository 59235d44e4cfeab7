// The parts of reading a request whose cost the caller decides. They run in a job process: see `inIsolation`.

import { basesIn } from "../../../lib/clusterfile/bases/read-with-bases.js";
import type { FileHost } from "../../../lib/clusterfile/host-files.js";
import { maxSecretLines } from "../../../lib/clusterfile/limits.js";
import { sourceOf } from "../../../lib/clusterfile/local-source.js";
import { type ParsedClusterfile, parseClusterfile } from "../../../lib/clusterfile/parse-clusterfile.js";
import { imageContentsCodec } from "../../../lib/contracts/codecs.js";
import type { Clusterfile, ClusterSpec, EncryptionSurvey, ImageRecord, Recipe } from "../../../lib/contracts/types.js";
import { badInput } from "../../../lib/errors.js";
import { readable } from "../../../lib/format-version.js";
import { secretsOf } from "../../../lib/secrets/scrub.js";
import { changesOfKeys, type EncryptionChange } from "./encryption-keys.js";
import { resolveRecipe } from "./recipe/resolve-recipe.js";
import type { ReadBlob } from "./recipe/rootfs-draft.js";

export { digestsOfFiles } from "../../../lib/clusterfile/host-files.js";
export { addedHosts } from "./added-hosts.js";

export function parse(
  file: string,
  { content, text, local, bases }: Clusterfile,
  resolved?: ReadonlyMap<string, string>,
): ParsedClusterfile {
  const parsed = parseClusterfile(file, content ?? Buffer.from(text ?? ""), sourceOf(local), resolved, basesIn(bases));
  const { declared = [], inferred = [] } = parsed.spec ? secretsOf(parsed.spec) : {};
  if ([...declared, ...inferred].join("\n").split("\n", maxSecretLines + 1).length <= maxSecretLines) return parsed;
  const message = `the file's secrets have more than ${maxSecretLines} lines together`;
  throw badInput({ code: "TOO_MANY_SECRETS", file, message, next: "move large data into the image, or into a Secret" });
}

export async function recipeFor(
  spec: ClusterSpec,
  record: ImageRecord,
  readBlob: ReadBlob,
): ReturnType<typeof resolveRecipe> {
  const index = await readBlob(record.contentsDigest);
  const contents = readable(`the index of ${spec.image}`, imageContentsCodec.decode(index));
  return resolveRecipe(spec, { record, contents, readBlob });
}

export function keyChanges(
  recipe: Recipe,
  wantedPath: string | undefined,
  survey: EncryptionSurvey,
  hosts: FileHost[],
  inNewImage: string | undefined,
): EncryptionChange[] {
  const hostAt = (address: string): FileHost =>
    hosts.find((host) => host.address === address) ?? { address, env: {}, roles: ["master"] };
  return changesOfKeys(recipe, wantedPath, survey, hostAt, inNewImage);
}
