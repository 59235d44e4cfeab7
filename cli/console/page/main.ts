import type { GetCallerResponse } from "../../../lib/contracts/types.js";
import { api, failureOf, hasSession, logIn, loginMethod, logOut, onSessionChange, sessionEvents } from "./api.js";
import { type Child, h, redraw } from "./dom.js";
import { button, choice, empty, link, muted, pageHeader, panel } from "./parts/layout.js";
import { failureNotice } from "./parts/problems.js";
import { currentRoute, linkTo, type View } from "./routes.js";
import { auditView } from "./views/audit.js";
import { clusterView } from "./views/cluster.js";
import { fleetView } from "./views/fleet.js";
import { brand, loginView } from "./views/login.js";
import { operationView } from "./views/operation.js";
import { operationsView } from "./views/operations.js";
import { planView } from "./views/plan.js";

/** By the route's section, which a slash follows if the route names a cluster or an operation. */
const VIEWS = new Map<string, View>([
  ["", fleetView],
  ["clusters/", clusterView],
  ["operations", operationsView],
  ["operations/", operationView],
  ["plan", planView],
  ["audit", auditView],
]);
const SECTIONS: Record<string, string> = { "": "Fleet", operations: "Operations", audit: "Audit" };
const THEME_KEY = "slipway-theme";

const setTitle = (title: string): void => {
  if (document.title !== `${title} · Slipway`) document.title = `${title} · Slipway`;
};

const missingView: View = () => {
  setTitle("No such page");
  return [
    pageHeader("No such page"),
    panel(empty("The console has no page here", link(linkTo(""), "Go to the fleet"))),
  ];
};

function themeChoice(): HTMLElement {
  const select = choice({ "": "System theme", light: "Light", dark: "Dark" }, localStorage.getItem(THEME_KEY));
  select.setAttribute("aria-label", "Theme");
  select.onchange = (): void => {
    localStorage.setItem(THEME_KEY, select.value);
    document.documentElement.dataset.theme = select.value;
  };
  return select;
}

/** Ends the polls and streams of what is shown. */
let leaving = new AbortController();
let showRoute: (() => void) | undefined;

function replaceBody(...content: Child[]): void {
  leaving.abort();
  showRoute = undefined;
  document.body.replaceChildren(...h("div", {}, content).childNodes);
}

function showConsole(caller: GetCallerResponse): void {
  const [nav, main] = [h("nav", { "aria-label": "Sections" }), h("main", { class: "stack", tabindex: -1 })];
  const limits = [...caller.clusters, ...caller.pools.map((pool) => `pool ${pool}`)].join(", ");
  const leave = (): void =>
    void logOut().then(
      () => start(),
      () => start(),
    );
  replaceBody(
    h(
      "header",
      { class: "top" },
      button("Skip to the content", () => main.focus(), { class: "skip" }),
      h("a", { class: "brand", href: linkTo("") }, brand()),
      nav,
      h("p", { class: "caller" }, caller.name, muted(` · ${caller.role}${limits && ` · ${limits}`}`)),
      themeChoice(),
      button("Log out", leave),
    ),
    main,
  );
  showRoute = (): void => {
    leaving.abort();
    leaving = new AbortController();
    const { section, name, query } = currentRoute();
    const current = section === "clusters" ? "" : section;
    const tab = ([each, label]: [string, string]): Child =>
      h("a", { href: linkTo(each), "aria-current": each === current && "page" }, label);
    redraw(nav, Object.entries(SECTIONS).map(tab));
    const view = VIEWS.get(name ? `${section}/` : section) ?? missingView;
    const may = (call: string): boolean => caller.calls.includes(call);
    main.replaceChildren(
      ...h("div", {}, view({ caller, may, name, query, signal: leaving.signal, setTitle })).childNodes,
    );
  };
  showRoute();
}

/** Logs in with the code of a link, if the address has one. Returns why that failed, or an empty text. */
async function followLoginLink(): Promise<string> {
  const [, code] = /^#login=(.*)/.exec(location.hash) ?? [];
  if (code === undefined) return "";
  history.replaceState(null, "", linkTo(""));
  return logIn(code).then(
    () => "",
    (error: unknown) => failureOf(error).problems[0]?.message ?? "",
  );
}

let starts = 0;

/** Shows the console or the login. `reason` says why a session has ended. */
async function start(reason = ""): Promise<void> {
  const turn = ++starts;
  try {
    const linkFault = await followLoginLink();
    const found = hasSession() ? await api.operations.getCaller({}) : await loginMethod();
    if (turn !== starts) return;
    if (typeof found === "object") return showConsole(found);
    setTitle("Log in");
    replaceBody(loginView(found, linkFault || reason, () => void start()));
  } catch (error) {
    if (turn !== starts) return;
    const retry = button("Try again", () => void start());
    replaceBody(
      h(
        "main",
        { class: "stack" },
        pageHeader("Slipway"),
        failureNotice("Cannot start the console", failureOf(error), retry),
      ),
    );
  }
}

addEventListener("hashchange", () => {
  if (location.hash.startsWith("#login=")) return void start();
  showRoute?.();
  scrollTo(0, 0);
  document.querySelector("main")?.focus({ preventScroll: true });
});
sessionEvents.addEventListener("ended", (event) => void start((event as CustomEvent<string>).detail));
onSessionChange(() => void start());
document.documentElement.dataset.theme = localStorage.getItem(THEME_KEY) ?? "";
void start();
