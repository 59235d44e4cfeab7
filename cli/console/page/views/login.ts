import { failureOf, logIn } from "../api.js";
import { type Child, h, redraw } from "../dom.js";
import { capitalised } from "../format.js";
import { code, field, textInput } from "../parts/layout.js";
import { notice } from "../parts/problems.js";

export const brand = (): Child => [h("img", { src: "/icon.svg", alt: "", width: 22, height: 22 }), "Slipway"];

function tokenForm(report: (reason: string) => void, onLogin: () => void): Child {
  const token = textInput("", { type: "password", required: true, autocomplete: "current-password" });
  const form = h(
    "form",
    { class: "stack" },
    field("Token", token),
    h("button", { class: "primary" }, "Log in"),
    h("p", { class: "muted" }, "An administrator gives you a token with ", code("slipway access add"), "."),
  );
  form.onsubmit = (event): void => {
    event.preventDefault();
    logIn(token.value.trim()).then(onLogin, (error: unknown) => {
      report(failureOf(error).problems[0]?.message ?? "");
      token.select();
    });
  };
  queueMicrotask(() => token.focus());
  return form;
}

/** `reason` says why an earlier session or a link no longer works. */
export function loginView(method: "token" | "link", reason: string, onLogin: () => void): HTMLElement {
  const message = h("div");
  const report = (text: string): void => redraw(message, text !== "" && notice("bad", `${capitalised(text)}.`));
  report(reason);
  const byLink = [
    "To log in, open the link that ",
    code("slipway console"),
    " printed. Press Enter there for a new one.",
  ];
  return h(
    "main",
    { class: "login" },
    h(
      "div",
      { class: "card stack" },
      h("h1", { class: "brand" }, brand()),
      message,
      method === "token" ? tokenForm(report, onLogin) : h("p", {}, byLink),
    ),
  );
}
