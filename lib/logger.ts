import { destination, type Logger, pino } from "pino";

export type { Logger };

/** Logs JSON lines to a file, or else to standard error. */
export function createLogger(level: string, file?: string): Logger {
  const output = destination({
    dest: file ?? process.stderr.fd,
    sync: true,
    mkdir: true,
    mode: 0o600,
    maxLength: 2 ** 20,
  });
  // A log that cannot be written, as on a full disk, must not hide the failure that was being logged.
  output.on("error", () => undefined);
  return pino({ level, timestamp: pino.stdTimeFunctions.isoTime }, output);
}
