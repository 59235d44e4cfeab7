import { createHash } from "node:crypto";
import { STAGED_SECONDS } from "../../../../lib/backup/staged-backup.js";
import { publishAudit } from "../../../../lib/bus/audit.js";
import { keepReference } from "../../../../lib/bus/secrets-in-use.js";
import { stagedFileCodec } from "../../../../lib/contracts/codecs.js";
import type * as v1 from "../../../../lib/contracts/types.js";
import { FORMAT_VERSION } from "../../../../lib/format-version.js";
import { sealFrames } from "../../../../lib/secrets/keyring.js";
import { stageBlob } from "../../../../lib/service/image-client.js";
import type { ServiceContext } from "../../../../lib/service/service-context.js";
import { readTarget } from "../../cluster/read-target.js";
import { splitUpload } from "../add-service.js";

/** Stores an upload encrypted, where the agents of the cluster's pool can fetch it. */
export async function stageFile(
  context: ServiceContext,
  pieces: AsyncIterable<v1.UploadFileRequest>,
  caller: string,
): Promise<v1.UploadFileResponse> {
  const { first, content } = await splitUpload(pieces, ({ chunk }) => chunk);
  const { name: cluster, agentPool: pool } = (await readTarget(context, first)).spec;
  const hash = createHash("sha256");
  let sizeBytes = 0;
  async function* measured(): AsyncGenerator<Uint8Array> {
    for await (const chunk of content) {
      hash.update(chunk);
      sizeBytes += chunk.length;
      yield chunk;
    }
  }
  const place = await stageBlob(context, pool, sealFrames(context.keyring, pool, measured()));
  await publishAudit(context.bus, "file-uploaded", { cluster, pool, caller });
  const staged = { ...place, version: FORMAT_VERSION, sha256: hash.digest("hex"), sizeBytes };
  const file = await context.vault.put(pool, stagedFileCodec, staged);
  await keepReference(context, file, STAGED_SECONDS);
  return { file };
}
