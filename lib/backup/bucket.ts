import { setTimeout as delay } from "node:timers/promises";
import { formatS3Url } from "../cluster/backup-place.js";
import type { MultipartUpload } from "../contracts/types.js";
import { failed, hasProblem, SlipwayError } from "../errors.js";
import { inParts } from "./backup-file.js";
import {
  elementsIn,
  NOT_IN_BUCKET,
  readAnswer,
  refusal,
  type S3Access,
  type S3Request,
  sendToS3,
  textIn,
  unreachable,
} from "./s3-request.js";

export interface ListedObject {
  key: string;
  sizeBytes: number;
}

type Request = Omit<S3Request, "bucket" | "signal">;

const RETRY_PAUSES_MS: number[] = [250, 2_000];
const MOST_PAGES = 200;
const WAIT_FOR_UPLOAD_ID_MS = 3_000;

const escapeXml = (text: string): string => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;");

/** The calls of S3 that backups need, on one bucket. */
export class Bucket {
  constructor(
    private readonly access: S3Access,
    readonly name: string,
    private readonly signal?: AbortSignal,
  ) {}

  /** The same bucket for cleaning up, which must go on for a while after the work itself was cancelled. */
  within(timeoutMs: number): Bucket {
    return new Bucket(this.access, this.name, AbortSignal.timeout(timeoutMs));
  }

  urlOf(key: string): string {
    return formatS3Url({ bucket: this.name, key });
  }

  /** Lists the objects in a folder, at any depth. */
  async list(folder: string): Promise<ListedObject[]> {
    const purpose = `list ${this.urlOf(folder)}`;
    const objects: ListedObject[] = [];
    for (let page = 0, token = ""; page < MOST_PAGES; page++) {
      const query = { "list-type": "2", prefix: folder && `${folder}/`, ...(token && { "continuation-token": token }) };
      const { xml } = await this.call({ purpose, method: "GET", query }, "ListBucketResult");
      for (const each of elementsIn(xml, "Contents"))
        objects.push({ key: textIn(each, "Key"), sizeBytes: Number(textIn(each, "Size")) || 0 });
      if (textIn(xml, "IsTruncated") !== "true") return objects;
      token = textIn(xml, "NextContinuationToken");
    }
    const message = `cannot ${purpose}: it has more than ${objects.length} objects`;
    throw failed({ code: "BUCKET_REFUSED", message, next: "give a folder that holds only backups" });
  }

  async *read(key: string): AsyncGenerator<Uint8Array> {
    const request = this.complete({ purpose: `read ${this.urlOf(key)}`, method: "GET", key });
    const response = await this.retrying(() => sendToS3(this.access, request));
    try {
      yield* response;
    } catch (error) {
      throw unreachable(this.access, request, error);
    }
  }

  async write(key: string, body: Uint8Array): Promise<void> {
    await this.call({ purpose: `write ${this.urlOf(key)}`, method: "PUT", key, body });
  }

  /** Succeeds if the object is gone already. */
  delete(key: string): Promise<void> {
    return this.remove({ purpose: `delete ${this.urlOf(key)}`, method: "DELETE", key });
  }

  /** A cancel waits a little for the answer, since the upload cannot be aborted without the ID that it gives. */
  async beginUpload(key: string): Promise<MultipartUpload> {
    const request = { purpose: `write ${this.urlOf(key)}`, method: "POST", key, query: { uploads: "" } } as const;
    const late = new AbortController();
    const abortLater = (): unknown => setTimeout(() => late.abort(), WAIT_FOR_UPLOAD_ID_MS).unref();
    this.signal?.throwIfAborted();
    this.signal?.addEventListener("abort", abortLater);
    try {
      const { xml } = await new Bucket(this.access, this.name, late.signal).call(request, "UploadId");
      return { key, id: textIn(xml, "UploadId") };
    } finally {
      this.signal?.removeEventListener("abort", abortLater);
    }
  }

  /** Sends the content one part at a time. The object exists only once all of it has arrived. */
  async finishUpload({ key, id: uploadId }: MultipartUpload, content: AsyncIterable<Uint8Array>): Promise<void> {
    const purpose = `write ${this.urlOf(key)}`;
    const parts: string[] = [];
    for await (const body of inParts(content)) {
      const partNumber = String(parts.length + 1);
      const { etag } = await this.call({ purpose, method: "PUT", key, query: { partNumber, uploadId }, body });
      parts.push(`<Part><PartNumber>${partNumber}</PartNumber><ETag>${escapeXml(etag)}</ETag></Part>`);
    }
    const body = Buffer.from(`<CompleteMultipartUpload>${parts.join("")}</CompleteMultipartUpload>`);
    await this.call({ purpose, method: "POST", key, query: { uploadId }, body }, "CompleteMultipartUploadResult");
  }

  /** Frees the parts of an upload. Succeeds if the upload has ended already, and never touches a finished object. */
  abortUpload({ key, id: uploadId }: MultipartUpload): Promise<void> {
    return this.remove({
      purpose: `abort the upload of ${this.urlOf(key)}`,
      method: "DELETE",
      key,
      query: { uploadId },
    });
  }

  private async remove(request: Request): Promise<void> {
    await this.call(request).catch((error: unknown) => {
      if (!hasProblem(error, NOT_IN_BUCKET)) throw error;
    });
  }

  private complete(request: Request): S3Request {
    return { ...request, bucket: this.name, signal: this.signal };
  }

  /** `element` must be in the answer: S3 may report an error under the status 200, and any web server answers 200. */
  private call(partial: Request, element?: string): Promise<{ xml: string; etag: string }> {
    const [{ access }, request] = [this, this.complete(partial)];
    return this.retrying(async () => {
      const response = await sendToS3(access, request);
      const xml = await readAnswer(access, request, response);
      if (element && !xml.includes(`</${element}>`)) throw refusal(access, request, response.statusCode ?? 0, xml);
      return { xml, etag: response.headers.etag ?? "" };
    });
  }

  private async retrying<T>(attempt: () => Promise<T>): Promise<T> {
    for (const pauseMs of RETRY_PAUSES_MS) {
      try {
        return await attempt();
      } catch (error) {
        const isTransient = error instanceof SlipwayError && error.kind === "FAILURE_KIND_TRANSIENT";
        if (!isTransient || this.signal?.aborted) throw error;
        await delay(pauseMs);
      }
    }
    return attempt();
  }
}
