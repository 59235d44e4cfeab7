import { isUtf8 } from "node:buffer";
import { maxFileBytes } from "./limits.js";
import type { Report } from "./report.js";

/** The text of a UTF-8 or UTF-16 file. Bytes that are neither are refused: a guess could change a password. */
export function decodeText(content: Uint8Array, report: Report): string | undefined {
  if (content.length > maxFileBytes) {
    const message = `the file is larger than ${maxFileBytes / 1024 / 1024} MB`;
    report.error(1, {
      code: "FILE_TOO_LARGE",
      message,
      next: "check that it is the right file, or move large Config data into the image",
    });
    return undefined;
  }
  const encoding = detectEncoding(content);
  try {
    return new TextDecoder(encoding, { fatal: true }).decode(content);
  } catch {
    const message = `the text is not valid ${encoding.toUpperCase()}`;
    report.error(encoding === "utf-8" ? firstBadLine(content) : 1, {
      code: "BAD_ENCODING",
      message,
      next: "save the file as UTF-8",
    });
    return undefined;
  }
}

/** Without a byte-order mark, UTF-16 shows in the zero half of its first, ASCII, character. */
function detectEncoding(content: Uint8Array): string {
  const [first, second] = content;
  if ((first === 0xff && second === 0xfe) || (first !== 0 && second === 0)) return "utf-16le";
  if ((first === 0xfe && second === 0xff) || (first === 0 && second !== 0)) return "utf-16be";
  return "utf-8";
}

function firstBadLine(content: Uint8Array): number {
  for (let start = 0, line = 1; ; line++) {
    const end = content.indexOf(0x0a, start);
    if (end < 0 || !isUtf8(content.subarray(start, end))) return line;
    start = end + 1;
  }
}
