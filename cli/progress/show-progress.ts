import type { Operation, WatchOperationResponse } from "../../lib/contracts/types.js";
import type { Output } from "../output/output.js";
import { Board } from "./board.js";
import { describeTransfer, eventLine, timeStamp } from "./event-line.js";

export interface Progress {
  update(update: WatchOperationResponse): void;
  end(): void;
}

const REDRAW_INTERVAL_MS = 200;
const TRANSFER_LINE_INTERVAL_MS = 10_000;

export function showProgress(output: Output, operation: Operation): Progress {
  return output.canRedraw ? liveProgress(output, operation) : plainProgress(output);
}

function liveProgress(output: Output, operation: Operation): Progress {
  const board = new Board(operation);
  const draw = (): void => {
    const window = { columns: process.stderr.columns || 80, rows: process.stderr.rows || 24 };
    output.redraw(board.render(window, Date.now()));
  };
  const timer = setInterval(draw, REDRAW_INTERVAL_MS);
  return {
    update({ event, transfer }): void {
      if (event) output.notes(board.record(event));
      if (transfer) board.recordTransfer(transfer);
    },
    end(): void {
      clearInterval(timer);
      output.redraw([]);
    },
  };
}

function plainProgress(output: Output): Progress {
  const lastLineAt = new Map<string, number>();
  return {
    update({ event, transfer }): void {
      if (event) output.note(eventLine(event));
      if (!transfer || Date.now() - (lastLineAt.get(transfer.host) ?? 0) < TRANSFER_LINE_INTERVAL_MS) return;
      lastLineAt.set(transfer.host, Date.now());
      const time = timeStamp(new Date().toISOString());
      output.note(`${time} ${transfer.host || "cluster"} ${transfer.phase}: ${describeTransfer(transfer)}`);
    },
    end: () => undefined,
  };
}
