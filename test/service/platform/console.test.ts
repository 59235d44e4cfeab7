// The console's server, spoken to as a browser would. test/hosts/console.test.ts has the page itself.
import { chmodSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { request } from "node:http";
import { request as tlsRequest } from "node:https";
import { dirname, join } from "node:path";
import { text } from "node:stream/consumers";
import { fileURLToPath } from "node:url";
import { expect, onTestFinished, test, vi } from "vitest";
import { publishAudit } from "../../../lib/bus/audit.js";
import { writeGrants } from "../../../lib/config/access-file.js";
import { everyPage } from "../../../lib/grpc/every-page.js";
import { consoleFleet } from "../../support/console-fleet.js";
import { seeded } from "../../support/seeded.js";
import { selfSigned } from "../../support/self-signed.js";
import { eventually, run, SLIPWAY, start, startProcess, temporaryFolder } from "../cli/slipway-process.js";
import { audited } from "../orchestrator/staged-operation.js";

/** Without a body, the request is a GET. A header that is undefined is left out. */
async function ask(url, path, { body, key, headers = {}, tls } = {}) {
  const all = { origin: url, authorization: key && `Bearer ${key}`, ...headers };
  const options = { ...tls, path, method: body ? "POST" : "GET", headers: JSON.parse(JSON.stringify(all)) };
  const response = await new Promise((resolve, reject) =>
    (tls ? tlsRequest : request)(url, options, resolve)
      .on("error", reject)
      .end(typeof body === "object" ? JSON.stringify(body) : body),
  );
  const content = await text(response);
  const json = response.headers["content-type"] === "application/json" ? JSON.parse(content) : undefined;
  return { status: response.statusCode, headers: response.headers, json, code: json?.problems?.[0].code };
}

const logIn = async (url, secret, more) => (await ask(url, "/login", { body: { secret }, ...more })).json.key;
const WHO = "/api/OperationService/GetCaller";

test("only the console's own page, with a session, reaches the API, and only by the calls that it needs", async () => {
  const { url, caller, context, offer } = await consoleFleet();
  const token = caller("ann", "administer");
  const key = await logIn(url, token);
  const codeOf = async (path, more) => (await ask(url, path, { body: {}, key, ...more })).code;
  expect((await ask(url, WHO, { body: {}, key })).json).toMatchObject({ name: "ann", role: "administer" });

  const rebound = { host: "other.test", origin: "http://other.test" };
  const foreign = [rebound, { "sec-fetch-site": "same-site" }, { host: "other.test@127.0.0.1" }];
  foreign.push(...[undefined, "null", "http://127.0.0.1:1", "http://other.test"].map((origin) => ({ origin })));
  for (const headers of foreign) {
    expect(await codeOf(WHO, { headers }), JSON.stringify(headers)).toBe("FOREIGN_REQUEST");
    expect(await codeOf("/login", { headers, body: { secret: token } })).toBe("FOREIGN_REQUEST");
  }
  expect((await ask(url, "/", { headers: rebound })).status).toBe(403);
  for (const other of [undefined, "guess", token]) expect(await codeOf(WHO, { key: other })).toBe("UNAUTHENTICATED");
  for (const secret of ["", "guess", "a\nb", 7])
    expect(await codeOf("/login", { body: { secret } })).toBe("UNAUTHENTICATED");
  expect((await audited(context)).map(({ data }) => data.caller)).toEqual(["unknown (127.0.0.1)"]);

  for (const call of ["Exec", "GetKubeconfig", "GetClusterfile", "DeleteCluster", "constructor"])
    expect(await codeOf(`/api/ClusterService/${call}`)).toBe("NOT_IN_CONSOLE");
  for (const body of ["{", "[]", { planDigest: "" }, { planDigest: "sha256:1", clusterfile: 7 }])
    expect(await codeOf("/api/ClusterService/Apply", { body })).toBe("MALFORMED_REQUEST");
  expect(await codeOf("/login", { body: { secret: "x".repeat(20_000) } })).toBe("REQUEST_TOO_LARGE");
  for (const path of ["/code/../../package.json", "/code/../sessions.js", WHO])
    expect((await ask(url, path, { key })).status).toBe(404);
  const { headers } = await ask(url, "/");
  expect(headers["content-security-policy"]).toMatch(/^default-src 'none';(?!.*unsafe).*frame-ancestors 'none'/);

  await expect(offer({ consoleListen: "0.0.0.0:0" })).rejects.toMatchObject({ problems: [{ code: "TLS_NEEDED" }] });
  const proxied = await offer({ consoleUrl: "https://slipway.test" });
  onTestFinished(proxied.close);
  for (const host of ["slipway.test", undefined]) {
    const viaProxy = { headers: { host, origin: "https://slipway.test" } };
    expect(await logIn(`http://127.0.0.1:${proxied.port}`, token, viaProxy)).toBeDefined();
  }
});

test("a session ends when its caller logs out, stays idle, gets another token or is removed", async () => {
  const { url, caller, context } = await consoleFleet();
  const { accessFile } = context.settings;
  const endings = [
    (key) => ask(url, "/logout", { body: {}, key }),
    () => vi.useFakeTimers({ toFake: ["Date"], now: Date.now() + 13 * 3_600_000 }),
    () => caller("ann", "view"),
    () => writeGrants(accessFile, []),
  ];
  onTestFinished(() => void vi.useRealTimers());
  for (const end of endings) {
    const key = await logIn(url, caller("ann", "operate"));
    const grants = readFileSync(accessFile);
    expect((await ask(url, WHO, { body: {}, key })).status).toBe(200);
    await end(key);
    expect((await ask(url, WHO, { body: {}, key })).status).toBe(401);
    // Undoing the cause does not bring the session back.
    vi.useRealTimers();
    writeFileSync(accessFile, grants);
    expect((await ask(url, WHO, { body: {}, key })).status).toBe(401);
  }
});

test("the pages of ListAudit hold each matching event once, newest first", async () => {
  const { api, context } = await consoleFleet();
  const { pick } = seeded("audit pages");
  const events = Array.from({ length: 900 }, (_, index) => ({
    // The long run of one event overfills a window that has grown wide over the others.
    name: index > 40 && index < 700 ? "called" : pick(["refused", "step-started", "requested"]),
    ...{ cluster: pick(["a", "b.c"]), caller: pick(["ann", "bob"]), subject: String(index) },
  }));
  const operationOf = (name) => (/step|requested/.test(name) ? "0123456789abcdef" : "");
  await Promise.all(
    events.map(({ name, ...data }) => publishAudit(context.bus, name, { ...data, operation: operationOf(name) })),
  );
  const listed = async (filter, pageSize) =>
    (await everyPage((page) => api.operations.listAudit({ ...page, ...filter, pageSize })))
      .flatMap((page) => page.events)
      .map(({ event }) => JSON.parse(event).data.subject);
  const matching = (fits) => events.flatMap((each) => (fits(each) ? each.subject : [])).reverse();
  expect(await listed({ withSteps: true })).toEqual(matching(() => true));
  expect(await listed({ cluster: "b.c", caller: "ann" }, 90)).toEqual(
    matching(({ name, cluster, caller }) => name !== "step-started" && cluster === "b.c" && caller === "ann"),
  );
  expect(await listed({ event: "refused" }, 7)).toEqual(matching(({ name }) => name === "refused"));
  expect(await listed({ since: "2999-01-01T00:00:00Z" })).toEqual([]);
  for (const bad of [{ event: ">" }, { cluster: "*" }, { since: "soon" }, { pageToken: "x" }])
    await expect(api.operations.listAudit(bad)).rejects.toMatchObject({ kind: "FAILURE_KIND_INPUT" });
});

test("a server with TLS offers the console under its certificate's name", async () => {
  const home = temporaryFolder();
  const { cert, key } = selfSigned("slipway.test");
  for (const [name, pem] of Object.entries({ cert, key })) writeFileSync(join(home, name), pem);
  const flags = ["--tls-cert", join(home, "cert"), "--tls-key", join(home, "key"), "--listen", "127.0.0.1:0"];
  const server = start(home, "serve", "all", ...flags, "--console-listen", "127.0.0.1:0");
  const token = (await run(home, "access", "add", "ann", "--role", "view")).stdout.trim();
  await server.prints('"msg":"ready"');
  const url = `https://127.0.0.1:${/"consolePort":(\d+)/.exec(server.printed.stderr)[1]}`;
  const under = (host) => ({
    tls: { ca: cert, servername: "slipway.test" },
    headers: { host, origin: `https://${host}` },
  });
  const session = await logIn(url, token, under("slipway.test"));
  const { json } = await ask(url, WHO, { body: {}, key: session, ...under("slipway.test") });
  expect(json).toMatchObject({ name: "ann", calls: expect.not.arrayContaining(["ClusterService/Apply"]) });
  expect((await ask(url, "/", under("other.test"))).code).toBe("FOREIGN_REQUEST");
  server.child.kill("SIGTERM");
  const { code, stderr } = await server.ended;
  expect([code, stderr.includes(token), stderr.includes(session)]).toEqual([0, false, false]);
});

test("`slipway console` logs in by a link that works once, and that is on no command line and in no log", async () => {
  const home = temporaryFolder();
  const browser = join(home, "browser");
  writeFileSync(browser, '#!/bin/sh\nprintf %s "$*" >"$0.new" && mv "$0.new" "$0.arguments"\n');
  chmodSync(browser, 0o755);
  const command = startProcess(home, [...SLIPWAY, "console", "--json"], {
    BROWSER: browser,
    SLIPWAY_LOG_LEVEL: "debug",
  });
  const { url, link } = await eventually(() => JSON.parse(command.printed.stdout));
  const file = fileURLToPath(await eventually(() => readFileSync(`${browser}.arguments`, "utf8")));
  expect([file, dirname(file)].map((path) => statSync(path).mode & 0o077)).toEqual([0, 0]);
  const codes = [link, readFileSync(file, "utf8")].map((each) => /#login=([\w-]+)/.exec(each)[1]);

  expect((await ask(url, WHO, { body: {} })).status).toBe(401);
  for (const code of codes) {
    const key = await logIn(url, code);
    expect((await ask(url, WHO, { body: {}, key })).json).toMatchObject({ name: expect.stringContaining("@") });
    expect(await logIn(url, code)).toBeUndefined();
    expect(readFileSync(join(home, "slipway.log"), "utf8") + command.printed.stderr).not.toContain(code);
  }
  command.pressCtrlC();
  expect((await command.ended).code).toBe(0);
  expect(statSync(file, { throwIfNoEntry: false })).toBeUndefined();
});
