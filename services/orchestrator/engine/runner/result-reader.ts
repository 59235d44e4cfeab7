import type { Msg, Subscription } from "nats";
import { setAside } from "../../../../lib/bus/audit.js";
import { RESULT_STREAM } from "../../../../lib/bus/bus.js";
import { lastMessage, readStream } from "../../../../lib/bus/read-stream.js";
import { resultCodec } from "../../../../lib/contracts/codecs.js";
import type { Result } from "../../../../lib/contracts/types.js";
import { logAsWarning } from "../../../../lib/errors.js";
import type { ServiceContext } from "../../../../lib/service/service-context.js";

function resultIn({ data }: Pick<Msg, "data">): Result | undefined {
  const result = resultCodec.tryDecode(data);
  return result?.version && result.dispatch ? result : undefined;
}

/** Receives one operation's results by subscription, and searches the stream only for one that it may have missed. */
export class ResultReader {
  /** A result of a command that is sent now will be stored after this position. */
  position = 0;
  private searchedTo = 0;
  private readonly listening: Subscription;

  constructor(
    private readonly context: ServiceContext,
    private readonly subject: string,
    private readonly deliver: (result: Result) => void,
  ) {
    const hear = (message: Msg): void => {
      const result = resultIn(message);
      if (result) deliver(result);
      else setAside(context, message).catch(logAsWarning("cannot set a malformed result aside", { subject }));
    };
    this.listening = context.bus.storeConnection.subscribe(subject, {
      callback: (error, message) => error ?? hear(message),
    });
  }

  async notePosition(): Promise<void> {
    this.position = (await lastMessage(this.context.bus, RESULT_STREAM, this.subject))?.seq ?? this.position;
  }

  /** Reads each stored result at most once. */
  async search(from: number): Promise<void> {
    const afterPosition = Math.max(from, this.searchedTo);
    for await (const message of readStream(this.context.bus, RESULT_STREAM, this.subject, { afterPosition })) {
      const result = resultIn(message);
      if (result) this.deliver(result);
      this.searchedTo = Math.max(this.searchedTo, message.seq);
    }
  }

  close(): void {
    this.listening.unsubscribe();
  }
}
