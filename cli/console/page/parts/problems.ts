import type { Failure, Problem } from "../../../../lib/contracts/types.js";
import { type Child, h } from "../dom.js";
import { capitalised, plainOutput, timeOf } from "../format.js";
import { code } from "./layout.js";
import { icon, status, type Tone } from "./status.js";

const PROBLEMS_OF_A_FAILURE = 50;

/** Slipway's messages put commands between backticks. */
export const withCommands = (text: string): Child =>
  text.split(/`([^`]+)`/).map((part, index) => (index % 2 ? code(part) : part));

/** A host's own output. It can be scrolled, so it must be reachable by keyboard. */
export const hostOutput = (output: string): HTMLElement =>
  h("pre", { class: "output", tabindex: 0 }, plainOutput(output));

/** Audit events leave out a problem's empty fields. */
export function problemList(problems: Partial<Problem>[], usual: "error" | "warning" = "error"): HTMLElement {
  const item = ({
    severity = usual,
    file,
    line,
    host,
    phase,
    message = "",
    next,
    output,
    code: name,
  }: Partial<Problem>): Child => {
    const place = [file && (line ? `${file}:${line}` : file), host, phase].filter(Boolean).join(" · ");
    return h(
      "li",
      {},
      status(severity === "error" ? "bad" : "warn", capitalised(severity)),
      h(
        "div",
        {},
        h("p", {}, place ? h("strong", {}, place, ": ") : undefined, withCommands(message)),
        output ? hostOutput(output) : undefined,
        next ? h("p", { class: "muted" }, "Next: ", withCommands(next)) : undefined,
      ),
      h("span", { class: "problem-code" }, name),
    );
  };
  return h("ul", { class: "problems" }, problems.map(item));
}

export const notice = (tone: Tone, ...content: Child[]): HTMLElement =>
  h("div", { class: `notice ${tone}`, role: tone === "bad" ? "alert" : "status" }, icon(tone), h("div", {}, content));

export function failureNotice(title: string, { problems }: Failure, action?: Child): HTMLElement {
  const more = problems.length - PROBLEMS_OF_A_FAILURE;
  return h(
    "div",
    { class: "card failure", role: "alert" },
    h("div", { class: "card-header" }, h("strong", {}, title), action),
    problemList(problems.slice(0, PROBLEMS_OF_A_FAILURE)),
    more > 0 && h("p", { class: "nothing" }, `And ${more} more.`),
  );
}

/** A page that is left open must never look current when it is not. */
export const outOfDateNotice = ({ problems }: Failure, loadedAt: string): HTMLElement =>
  notice("warn", h("strong", {}, "This is out of date. "), [
    "It was loaded on ",
    timeOf(loadedAt),
    `, and now ${problems[0]?.message}. The console keeps trying.`,
  ]);
