import { Readable } from "node:stream";
import { pipeline } from "node:stream/promises";
import { extract, type Header } from "tar-stream";
import { badInput, type SlipwayError } from "../../../lib/errors/slipway-error.js";

export interface TarEntry {
  header: Header;
  /** Without a leading ./ or /, or a trailing /. Empty for the top folder. */
  path: string;
  content: AsyncIterable<Uint8Array>;
}

export function badArchive(cause: string): SlipwayError {
  return badInput({
    code: "BAD_IMAGE",
    message: `the image cannot be loaded: ${cause}`,
    next: "save the image again as an OCI archive, and check that it was copied whole",
  });
}

export function innerPath(name: string): string {
  const parts = name.split("/").filter((part) => part !== "" && part !== ".");
  if (parts.includes("..")) throw badArchive(`the path ${JSON.stringify(name)} leaves its folder`);
  return parts.join("/");
}

/** Hands over each entry in turn. `visit` reads all of an entry's content or none of it. */
export async function readTar(
  source: AsyncIterable<Uint8Array>,
  visit: (entry: TarEntry) => Promise<void>,
): Promise<void> {
  const entries = extract();
  const visitAll = async (): Promise<void> => {
    for await (const entry of entries) {
      const content = entry as AsyncIterable<Uint8Array>;
      await visit({ header: entry.header, path: innerPath(entry.header.name), content });
      entry.resume();
    }
  };
  await Promise.all([visitAll(), pipeline(Readable.from(source), entries as unknown as NodeJS.WritableStream)]);
}
