import { gunzipSync } from "node:zlib";
import type { Host, ReplicasQuery, RunRequest } from "../../../lib/contracts/types.js";
import { sha256 } from "../../../lib/digest.js";
import type { ScriptVariables } from "../../../lib/hosts/render-script.js";
import { readDocumentBytes } from "../../../lib/images/read-image.js";
import { readTar } from "../../../lib/images/tar.js";
import { downloadOutput, feedScript } from "../../../lib/service/calls.js";
import { downloadFrom, uploadTo } from "../../../lib/service/link-calls.js";
import type { ServiceContext } from "../../../lib/service/service-context.js";
import { checkExit, readFromHost, type Script } from "../../../lib/steps/step.js";
import { listingScript, parseListing, type StoreListing, storeScript } from "../replicas/store-listing.js";

const DEADLINE_SECONDS: number = 2 * 3_600;

export interface Push {
  /** Every file of the images, including those that the replica already has. */
  paths: string[];
  /** The link files whose modification time records when an image was pushed. */
  datedPaths: string[];
  /** The time of the push, in Unix seconds. */
  pushedAt: number;
}

/** One replica's files, reached over SSH outside any operation. Paths are as in a StoreListing. */
export class ReplicaStore {
  private constructor(
    private readonly place: { context: ServiceContext; pool: string; host: Host },
    private readonly rootfs: string,
    /** The files at the time when the store was opened. */
    readonly files: StoreListing,
    private readonly listingDigest: string,
  ) {}

  static openAll(context: ServiceContext, pool: string, { hosts, rootfs }: ReplicasQuery): Promise<ReplicaStore[]> {
    const open = async (host: Host): Promise<ReplicaStore> => {
      const place = { context, pool, host };
      const packed = Buffer.from(await readFromHost(place, listingScript(rootfs), DEADLINE_SECONDS), "base64");
      const listing = gunzipSync(packed, { maxOutputLength: 256 * 2 ** 20 });
      return new ReplicaStore(place, rootfs, parseListing(listing.toString()), sha256(listing));
    };
    return Promise.all(hosts.map(open));
  }

  get address(): string {
    return this.place.host.address;
  }

  /** Reads files that fit in memory, such as manifests. */
  async read(paths: string[]): Promise<Map<string, Buffer>> {
    const contents = new Map<string, Buffer>();
    if (paths.length === 0) return contents;
    const { context, pool } = this.place;
    const request = this.requestFor(this.script("reading manifests", "send-files.sh", { paths }));
    await readTar(downloadFrom(context, pool, downloadOutput, request), async ({ path, content }) => {
      contents.set(path, await readDocumentBytes(content));
    });
    return contents;
  }

  /** Returns the paths of the blobs that the replica has and whose content matches their digest. */
  async intactBlobs(paths: string[]): Promise<Set<string>> {
    const script = this.script("checking the registry's blobs", "check-blobs.sh", { paths });
    return new Set((await readFromHost(this.place, script, DEADLINE_SECONDS)).split("\n"));
  }

  /** Returns once the replica has every file of the push on disk. */
  async receive({ paths, datedPaths, pushedAt }: Push, lackingFiles: AsyncIterable<Uint8Array>): Promise<void> {
    const { context, pool, host } = this.place;
    const variables = { paths, dated_paths: datedPaths, pushed_at: pushedAt };
    const script = this.script("storing the pushed images", "receive-push.sh", variables);
    const upload = { request: this.requestFor(script), content: lackingFiles };
    checkExit(host, script, await uploadTo(context, pool, feedScript, upload));
  }

  /** Fails, and removes nothing, if the replica has changed since it was opened. */
  async remove(paths: string[]): Promise<void> {
    if (paths.length === 0) return;
    const script = this.script("pruning the registry", "prune-replica.sh", {
      paths,
      listing_digest: this.listingDigest,
    });
    await readFromHost(this.place, script, DEADLINE_SECONDS);
  }

  private script(title: string, file: string, variables: ScriptVariables): Script {
    return { title, text: storeScript(file, { ...variables, rootfs: this.rootfs }) };
  }

  private requestFor({ text }: Script): RunRequest {
    return { host: this.place.host, script: text, deadlineSeconds: DEADLINE_SECONDS, marker: undefined, secrets: [] };
  }
}
