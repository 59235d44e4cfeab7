import { readFileSync } from "node:fs";
import { badInput, messageOf, type SlipwayError } from "../errors.js";
import type { Settings } from "./settings.js";

/** The contents of the files, in PEM. Without `ca`, the system's CAs are trusted. */
export interface TlsFiles {
  ca?: string | undefined;
  cert?: string | undefined;
  key?: string | undefined;
}

export function readTlsFiles({ tlsCa, tlsCert, tlsKey }: Pick<Settings, "tlsCa" | "tlsCert" | "tlsKey">): TlsFiles {
  const read = (file: string): string | undefined => {
    try {
      return file ? readFileSync(file, "utf8") : undefined;
    } catch (error) {
      throw badInput({
        code: "BAD_SETTING",
        file,
        message: messageOf(error),
        next: "correct tlsCa, tlsCert or tlsKey",
      });
    }
  };
  return { ca: read(tlsCa), cert: read(tlsCert), key: read(tlsKey) };
}

export const needsTls = (what: string): SlipwayError =>
  badInput({
    code: "TLS_NEEDED",
    message: `${what} is not on loopback, so it needs TLS`,
    next: "set tlsCert and tlsKey; `slipway credentials` makes them",
  });
