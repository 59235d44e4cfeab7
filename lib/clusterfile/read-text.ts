import { isUtf8 } from "node:buffer";
import { decodeText } from "../files.js";
import { maxFileBytes } from "./limits.js";
import type { Report } from "./report.js";

/** Returns the text of a Clusterfile or a Kubefile. Invalid bytes are reported, since they could change a password. */
export function readText(content: Uint8Array, report: Report): string | undefined {
  if (content.length > maxFileBytes) {
    const message = `the file is larger than ${maxFileBytes / 1024 / 1024} MB`;
    const next = "check that it is the right file, or move large Config data into the image";
    report.error(1, { code: "FILE_TOO_LARGE", message, next });
    return undefined;
  }
  const text = decodeText(content);
  // The decoder replaces invalid bytes with U+FFFD, which a valid UTF-8 file may also contain.
  const invalidAt = isUtf8(content) ? -1 : text.indexOf("\uFFFD");
  if (invalidAt < 0) return text;
  const message = "the text is neither valid UTF-8 nor valid UTF-16 with a byte-order mark";
  report.error(text.slice(0, invalidAt).split("\n").length, {
    code: "BAD_ENCODING",
    message,
    next: "save the file as UTF-8",
  });
  return undefined;
}
