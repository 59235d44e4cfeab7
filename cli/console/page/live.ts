import type { Failure } from "../../../lib/contracts/types.js";
import { failureOf } from "./api.js";
import { type Child, h, redraw } from "./dom.js";
import { button, loading } from "./parts/layout.js";
import { failureNotice, outOfDateNotice } from "./parts/problems.js";

interface LiveOptions<T> {
  /** What is loaded, such as "the clusters". */
  what: string;
  signal: AbortSignal;
  /** Without it, the value is loaded again only on request. */
  everyMs?: number;
  load(signal: AbortSignal): Promise<T>;
  render(value: T): Child;
}

// A slow call is repeated less often, so that an open page keeps the server busy for a fifth of the time at most.
const PAUSE_FACTOR = 4;
// Without a limit, a server that hangs would leave the page looking current.
const ANSWER_WITHIN_MS = 60_000;

/** A part of a page that shows the answer to a call and keeps it current, with its loading and error states. */
export class Live<T> {
  readonly element: HTMLElement = h("div", { class: "stack" });
  private loaded: { value: T; at: string } | undefined;
  private failure: Failure | undefined;
  private timer: number | undefined;
  private pending: AbortController | undefined;

  constructor(private readonly options: LiveOptions<T>) {
    options.signal.addEventListener("abort", () => this.stop());
    this.draw();
    // The view that makes this part is not complete yet, and `load` may use any of it.
    queueMicrotask(this.refresh);
  }

  readonly refresh = (): void => void this.load(true);

  draw(): void {
    const { loaded, failure, options } = this;
    const notice = failure && failureNotice(`Cannot load ${options.what}`, failure, button("Try again", this.refresh));
    if (!loaded) redraw(this.element, notice ?? loading(options.what));
    else redraw(this.element, [failure && outOfDateNotice(failure, loaded.at), options.render(loaded.value)]);
  }

  private stop(): void {
    clearTimeout(this.timer);
    this.pending?.abort();
  }

  private async load(isAsked: boolean): Promise<void> {
    const { load, everyMs, signal: left } = this.options;
    this.stop();
    if (left.aborted) return;
    this.pending = new AbortController();
    const [{ signal }, startedAt] = [this.pending, performance.now()];
    if (isAsked) this.element.setAttribute("aria-busy", "true");
    try {
      const value = await load(AbortSignal.any([signal, AbortSignal.timeout(ANSWER_WITHIN_MS)]));
      if (signal.aborted) return;
      [this.loaded, this.failure] = [{ value, at: new Date().toISOString() }, undefined];
    } catch (error) {
      if (signal.aborted) return;
      this.failure = failureOf(error);
      // What was shown may belong to another filter, or to a cluster that is gone.
      if (isAsked || this.failure.kind !== "FAILURE_KIND_TRANSIENT") this.loaded = undefined;
    }
    this.element.removeAttribute("aria-busy");
    this.draw();
    const pauseMs = Math.min(60_000, PAUSE_FACTOR * (performance.now() - startedAt));
    if (everyMs) this.timer = setTimeout(() => void this.load(false), Math.max(everyMs, pauseMs));
  }
}
