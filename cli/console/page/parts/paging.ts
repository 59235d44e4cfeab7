import { type Child, h } from "../dom.js";
import { buttonIf, muted } from "./layout.js";

function controls(what: string, position: string, back: (() => void) | false, onward: (() => void) | false): Child {
  if (!back && !onward) return undefined;
  return h(
    "div",
    { class: "pager", role: "group", "aria-label": `Pages of ${what}` },
    muted(position),
    buttonIf(Boolean(back), "Previous", back || Boolean),
    buttonIf(Boolean(onward), "Next", onward || Boolean),
  );
}

/** Turns the pages of a list that the server gives a page at a time. */
export class ServerPages {
  private tokens: string[] = [];

  constructor(
    private readonly what: string,
    private readonly reload: () => void,
  ) {}

  get pageToken(): string {
    return this.tokens.at(-1) ?? "";
  }

  restart(): void {
    this.turnTo([]);
  }

  controls(nextPageToken: string): Child {
    // Each button remembers the page that it was drawn on, so a second click during loading turns no further.
    const { tokens } = this;
    const back = tokens.length > 0 && ((): void => this.turnTo(tokens.slice(0, -1)));
    const onward = nextPageToken !== "" && ((): void => this.turnTo([...tokens, nextPageToken]));
    return controls(this.what, `Page ${tokens.length + 1}`, back, onward);
  }

  private turnTo(tokens: string[]): void {
    this.tokens = tokens;
    this.reload();
  }
}

/** Shows a part of a list that the page holds whole, so that 500 hosts cost the browser no more than 30. */
export class LocalPages {
  page = 0;

  constructor(
    private readonly what: string,
    readonly size: number,
    private readonly draw: () => void,
  ) {}

  show<T>(items: T[], render: (shown: T[]) => Child): Child {
    const last = Math.max(0, Math.ceil(items.length / this.size) - 1);
    const page = Math.min(this.page, last);
    const [from, to] = [page * this.size, Math.min(items.length, (page + 1) * this.size)];
    const turn = (by: number) => (): void => {
      this.page = page + by;
      this.draw();
    };
    const position = `${from + 1}–${to} of ${items.length.toLocaleString("en")}`;
    return [render(items.slice(from, to)), controls(this.what, position, page > 0 && turn(-1), page < last && turn(1))];
  }
}
