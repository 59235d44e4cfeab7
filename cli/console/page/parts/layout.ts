import { type Attributes, type Child, h } from "../dom.js";
import { icon } from "./status.js";

export const button = (label: string, onclick: () => void, attributes: Attributes = {}): HTMLButtonElement =>
  h("button", { type: "button", onclick, ...attributes }, label);

/** A button that is disabled this way keeps the focus, which a keyboard user would otherwise lose. */
export const buttonIf = (isEnabled: boolean, label: string, act: () => void, more: Attributes = {}): HTMLElement =>
  button(label, () => isEnabled && act(), { "aria-disabled": !isEnabled && "true", ...more });

export const link = (href: string, ...children: Child[]): HTMLElement => h("a", { href }, children);

export const muted = (...children: Child[]): HTMLElement => h("span", { class: "muted" }, children);

/** A second, quieter line in a table's cell. */
export const aside = (...children: Child[]): HTMLElement => h("span", { class: "aside" }, children);

export const code = (text: string): HTMLElement => h("code", {}, text);

export function pageHeader(title: Child, { above, beside, actions }: Record<string, Child> = {}): HTMLElement {
  const heading = h("div", { class: "title" }, h("h1", {}, title), beside);
  return h(
    "div",
    { class: "page-header" },
    h("div", {}, above !== undefined && h("p", { class: "trail" }, above), heading),
    h("div", { class: "actions" }, actions),
  );
}

export const card = (title: string, extra: Child, ...content: Child[]): HTMLElement =>
  h("section", { class: "card" }, h("div", { class: "card-header" }, h("h2", {}, title), extra), content);

export const panel = (...content: Child[]): HTMLElement => h("div", { class: "card" }, content);

export const facts = (entries: [label: string, value: Child][]): HTMLElement =>
  h(
    "dl",
    { class: "facts" },
    entries.map(([label, value]) => h("div", {}, h("dt", {}, label), h("dd", {}, value || muted("None")))),
  );

export const empty = (title: string, ...advice: Child[]): HTMLElement =>
  h("div", { class: "empty" }, h("strong", {}, title), advice.length > 0 && h("p", {}, advice));

/** The quiet form of `empty`, for a part of a page. */
export const nothing = (...words: Child[]): HTMLElement => h("p", { class: "nothing" }, words);

export const loading = (what: string): HTMLElement =>
  h("p", { class: "loading", role: "status", key: "loading" }, icon("busy"), `Loading ${what}…`);

export const field = (label: string, control: HTMLElement, hint?: Child): HTMLElement =>
  h("label", { class: "field" }, h("span", {}, label), control, hint !== undefined && h("small", {}, hint));

export const tick = (label: string, control: HTMLInputElement): HTMLElement =>
  h("label", { class: "tick" }, control, label);

export const textInput = (value: string | null, attributes: Attributes = {}): HTMLInputElement =>
  h("input", { value: value ?? "", autocomplete: "off", autocapitalize: "off", spellcheck: "false", ...attributes });

export function choice(options: Record<string, string>, chosen: string | null): HTMLSelectElement {
  const optionOf = ([value, label]: string[]): Child => h("option", { value, selected: value === chosen }, label);
  return h("select", {}, Object.entries(options).map(optionOf));
}

const TYPING_PAUSE_MS = 250;

/** A row of filters, which take effect as they are typed. */
export function filters(signal: AbortSignal, onChange: () => void, ...controls: Child[]): HTMLElement {
  const form = h("form", { class: "filters", role: "search" }, controls);
  let timer: number | undefined;
  form.oninput = form.onsubmit = (event: Event): void => {
    event.preventDefault();
    clearTimeout(timer);
    timer = setTimeout(() => signal.aborted || onChange(), TYPING_PAUSE_MS);
  };
  return form;
}

/** On a narrow screen each row becomes a block, in which the first cell is the heading and the others are labelled. */
export function table<Row>(
  name: string,
  rows: Row[],
  keyOf: (row: Row) => string,
  columns: Record<string, (row: Row) => Child>,
): HTMLElement {
  const cell = (row: Row, [label, render]: [string, (row: Row) => Child], index: number): Child => {
    const content = render(row);
    if (index === 0) return h("th", { scope: "row" }, content);
    return h("td", { "data-label": label, class: !content && "blank" }, content || undefined);
  };
  const rowOf = (row: Row): Child =>
    h(
      "tr",
      { key: keyOf(row) },
      Object.entries(columns).map((column, index) => cell(row, column, index)),
    );
  const heads = Object.keys(columns).map((label) => h("th", { scope: "col" }, label));
  return h("table", { "aria-label": name }, h("thead", {}, h("tr", {}, heads)), h("tbody", {}, rows.map(rowOf)));
}

/** Asks in a modal dialog, in which Escape means no. */
export function confirmed(
  question: string,
  consequence: string,
  answers: { yes: string; no: string },
): Promise<boolean> {
  const dialog = h("dialog", { "aria-label": question }, h("h2", {}, question), h("p", {}, consequence));
  const no = button(answers.no, () => dialog.close(), { autofocus: true });
  const yes = button(answers.yes, () => dialog.close("yes"), { class: "primary" });
  dialog.append(h("div", { class: "actions" }, no, yes));
  document.querySelector("main")?.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = (): void => {
      dialog.remove();
      resolve(dialog.returnValue === "yes");
    };
  });
}
