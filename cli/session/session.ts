import { constants } from "node:os";
import { setTimeout as delay } from "node:timers/promises";
import { failed, SlipwayError } from "../../lib/errors.js";
import { diskFull, isOutOfRoom } from "../../lib/files.js";
import type { Api } from "../../lib/grpc/connect-api.js";
import type { GlobalFlags } from "../arguments/command.js";
import type { Output } from "../output/output.js";
import type { Connection, ConnectionOptions } from "./connection.js";

const RECONNECT_FOR_MS: number = 5 * 60_000;
const RECONNECT_PAUSE_MS = 500;

/** One command's use of a Slipway server, across reconnections. */
export class Session {
  /** Handles the next Ctrl-C, which would otherwise end the command. */
  onInterrupt: (() => void) | undefined;
  /** The advice to print if the user ends the command now. */
  adviceOnLeaving = "run the command again";
  /** Rejects if the server in this process fails. */
  readonly broken: Promise<never>;
  private breakWith: (error: SlipwayError) => void = () => undefined;
  private connection: Connection | undefined;

  constructor(
    readonly output: Output,
    private readonly open: () => Promise<Connection>,
  ) {
    this.broken = new Promise((_resolve, reject) => {
      this.breakWith = reject;
    });
  }

  get api(): Api {
    if (!this.connection) throw failed({ code: "NOT_CONNECTED", message: "the server cannot be reached" });
    return this.connection.api;
  }

  get embedded(): boolean {
    return this.connection?.embedded ?? false;
  }

  async connect(): Promise<void> {
    await this.close();
    this.connection = await this.open();
    void this.connection.crashed?.then(this.breakWith);
  }

  /** Runs `follow` again whenever the connection is lost. `follow` calls `markConnected` once the server answers. */
  async reconnecting<T>(follow: (markConnected: () => void) => Promise<T>): Promise<T> {
    let lostAt: number | undefined;
    const markConnected = (): void => {
      lostAt = undefined;
    };
    for (;;) {
      try {
        return await follow(markConnected);
      } catch (error) {
        if (!(error instanceof SlipwayError) || error.kind !== "FAILURE_KIND_TRANSIENT") throw error;
        if (lostAt === undefined) this.output.note("Lost the server; reconnecting");
        lostAt ??= Date.now();
        if (Date.now() - lostAt > RECONNECT_FOR_MS) throw error;
        await delay(RECONNECT_PAUSE_MS);
        // A server in this process cannot have gone away, and must stay up for its operations.
        if (!this.connection?.crashed) await this.connect();
      }
    }
  }

  async close(): Promise<void> {
    const { connection } = this;
    this.connection = undefined;
    await connection?.close();
  }
}

/** Explains an error by a full disk if there is one, since NATS reports only that a write failed or timed out. */
function withFullDisk(error: unknown, home: string): unknown {
  const isUnexplained = !(error instanceof SlipwayError) || error.kind === "FAILURE_KIND_TRANSIENT";
  return isUnexplained && isOutOfRoom(home) ? diskFull(home) : error;
}

export async function withSession(
  output: Output,
  flags: GlobalFlags & ConnectionOptions,
  work: (session: Session) => Promise<void>,
): Promise<void> {
  const { loadSettings } = await import("../../lib/config/settings.js");
  const settings = loadSettings({ server: flags.server }, flags.config);
  const { openConnection } = await import("./connection.js");
  const session = new Session(output, () => openConnection(settings, flags, output.note));

  // Exiting at once is safe: the journal has every step, and nats-server ends when this process does.
  const onSignal = (signal: NodeJS.Signals): void => {
    const handler = signal === "SIGINT" ? session.onInterrupt : undefined;
    session.onInterrupt = undefined;
    if (handler) {
      handler();
      return;
    }
    output.fail(failed({ code: "INTERRUPTED", message: `stopped by ${signal}`, next: session.adviceOnLeaving }));
    output.exitCode = 128 + constants.signals[signal];
    void output.exit();
  };
  process.on("SIGINT", onSignal).on("SIGTERM", onSignal);
  try {
    await session.connect();
    await Promise.race([work(session), session.broken]);
  } catch (error) {
    // The error is printed now, since closing the session may wait a long time for guests.
    output.fail(session.embedded ? withFullDisk(error, settings.home) : error);
  } finally {
    session.onInterrupt = undefined;
    await session.close();
    process.off("SIGINT", onSignal).off("SIGTERM", onSignal);
  }
}
