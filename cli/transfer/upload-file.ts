import { stat } from "node:fs/promises";
import { basename, posix } from "node:path";
import { create } from "tar";
import type { CopyRequest, GetClusterRequest, UploadFileRequest } from "../../lib/contracts/types.js";
import { CHUNK_BYTES, readChunks, unreadable } from "../../lib/files.js";
import type { Api } from "../../lib/grpc/connect-api.js";

/** Describes where and how a copy is placed. A folder is sent as a tar archive of its contents. */
export async function describeCopy(
  source: string,
  destination: string,
): Promise<Pick<CopyRequest, "path" | "mode" | "unpack">> {
  const stats = await stat(source).catch((error: unknown) => Promise.reject(unreadable(source, error)));
  const unpack = stats.isDirectory();
  const path = destination.endsWith("/") && !unpack ? posix.join(destination, basename(source)) : destination;
  return { path, unpack, mode: stats.mode & 0o777 };
}

export async function uploadFile(
  api: Api,
  target: GetClusterRequest,
  source: string,
  isFolder: boolean,
): Promise<string> {
  async function* pieces(): AsyncGenerator<UploadFileRequest> {
    yield { ...target, chunk: new Uint8Array() };
    try {
      const content = isFolder
        ? create({ cwd: source, strict: true, maxReadSize: CHUNK_BYTES }, ["."])
        : readChunks(source);
      for await (const chunk of content) yield { cluster: "", clusterfile: undefined, chunk };
    } catch (error) {
      throw unreadable(source, error);
    }
  }
  return (await api.clusters.uploadFile(pieces())).file;
}
