import type { BucketName, Bus } from "./bus.js";
import { bucketId } from "./bus.js";

/** The client's own listing needs a temporary consumer, which may be placed on a server that has just died. */
export async function bucketKeys({ manager }: Bus, bucket: BucketName, pattern: string): Promise<string[]> {
  const prefix = `$KV.${bucketId(bucket)}.`;
  const { state } = await manager.streams.info(`KV_${bucketId(bucket)}`, { subjects_filter: prefix + pattern });
  return Object.keys(state.subjects ?? {}).map((subject) => subject.slice(prefix.length));
}
