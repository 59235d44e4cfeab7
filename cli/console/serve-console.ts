import { once } from "node:events";
import { readdirSync, readFileSync } from "node:fs";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import { createServer as createTlsServer } from "node:https";
import type { AddressInfo } from "node:net";
import { extname } from "node:path";
import { NOT_PERMITTED } from "../../lib/config/access-scope.js";
import { needsTls, type TlsFiles } from "../../lib/config/settings.js";
import type { Failure } from "../../lib/contracts/types.js";
import { failed, messageOf, notFound, toFailure } from "../../lib/errors.js";
import { UNAUTHENTICATED } from "../../lib/grpc/failure-status.js";
import { isLoopback, splitHostPort } from "../../lib/network.js";
import { packagePath } from "../../lib/package-path.js";
import { offeredCalls, readJson, relayCall, sendJson } from "./relay-call.js";
import { OwnNames, SECURITY_HEADERS } from "./request-checks.js";
import { type Login, Sessions } from "./sessions.js";

export interface ConsoleOptions {
  /** HOST:PORT. */
  address: string;
  login: Login;
  tls?: TlsFiles;
  /** The origin under which a proxy offers the console. */
  publicUrl?: string;
}

export interface ConsoleServer {
  port: number;
  close(): void;
}

const CONTENT_TYPES: Record<string, string> = {
  ".html": "text/html; charset=utf-8",
  ".css": "text/css; charset=utf-8",
  ".js": "text/javascript; charset=utf-8",
  ".svg": "image/svg+xml",
};

/** By a problem's code, or else by the failure's kind. */
const HTTP_STATUS: Record<string, number> = {
  [UNAUTHENTICATED]: 401,
  [NOT_PERMITTED]: 403,
  FOREIGN_REQUEST: 403,
  FAILURE_KIND_INPUT: 400,
  FAILURE_KIND_NOT_FOUND: 404,
  FAILURE_KIND_REFUSED: 409,
  FAILURE_KIND_TRANSIENT: 503,
};

const EXPIRY_CHECK_MS = 60_000;

/** The page's files by their URLs. They are read once, so no request's path ever reaches the file system. */
function readPageFiles(): Map<string, { type: string; content: Buffer }> {
  const filesIn = (folder: string): string[] =>
    readdirSync(packagePath(folder), { recursive: true, encoding: "utf8" }).filter(
      (file) => CONTENT_TYPES[extname(file)],
    );
  const [modules, statics] = ["dist/cli/console/page", "cli/console/page/static"];
  const sources = [
    ...filesIn(modules).map((file) => [`/code/${file}`, `${modules}/${file}`] as const),
    ...filesIn(statics).map((file) => [file === "index.html" ? "/" : `/${file}`, `${statics}/${file}`] as const),
  ];
  return new Map(
    sources.map(([url, file]) => [
      url,
      { type: CONTENT_TYPES[extname(file)] ?? "", content: readFileSync(packagePath(file)) },
    ]),
  );
}

function sendFailure(request: IncomingMessage, response: ServerResponse, failure: Failure): void {
  // The rest of a refused request is not read, so its connection cannot carry another.
  if (!request.complete) response.setHeader("connection", "close");
  sendJson(response, HTTP_STATUS[failure.problems[0]?.code ?? ""] ?? HTTP_STATUS[failure.kind] ?? 500, failure);
}

/** Serves the page, and relays its calls to the API. Only the page's own files are served without a session. */
export async function serveConsole({ address, login, tls = {}, publicUrl }: ConsoleOptions): Promise<ConsoleServer> {
  const { cert, key } = tls;
  if (!cert && !isLoopback(splitHostPort(address).host)) throw needsTls(`the console's address ${address}`);
  const [files, calls, sessions] = [readPageFiles(), offeredCalls(), new Sessions(login)];
  const names = new OwnNames(cert, publicUrl);

  const answerPost = async (path: string, request: IncomingMessage, response: ServerResponse): Promise<void> => {
    names.checkOrigin(request);
    if (path === "/login") {
      const { secret } = await readJson(request);
      return sendJson(response, 200, { key: await sessions.begin(typeof secret === "string" ? secret : "") });
    }
    const session = sessions.find(request.headers.authorization?.replace(/^Bearer /, "") ?? "");
    if (path === "/logout") {
      session.end();
      return sendJson(response, 200, {});
    }
    const call = { calls, path: path.replace(/^\/api\//, ""), session };
    await sessions.counting(session, () => relayCall(call, request, response));
  };
  const answer = async (request: IncomingMessage, response: ServerResponse): Promise<void> => {
    for (const [name, value = ""] of Object.entries(SECURITY_HEADERS)) response.setHeader(name, value);
    names.checkHost(request);
    const [path = ""] = (request.url ?? "").split("?");
    if (request.method === "POST") return answerPost(path, request, response);
    const isRead = request.method === "GET" || request.method === "HEAD";
    if (isRead && path === "/login") return sendJson(response, 200, { method: login.method });
    const file = isRead && files.get(path);
    if (!file) throw notFound({ code: "NOT_IN_CONSOLE", message: "the console has no such page", next: "start at /" });
    response.writeHead(200, { "content-type": file.type }).end(file.content);
  };
  const listener = (request: IncomingMessage, response: ServerResponse): void => {
    answer(request, response).catch((error: unknown) => {
      if (!response.destroyed) sendFailure(request, response, toFailure(error));
    });
  };

  const server = cert ? createTlsServer({ cert, key, minVersion: "TLSv1.2" }, listener) : createServer(listener);
  await once(server.listen(splitHostPort(address)), "listening").catch((error: unknown) => {
    const message = `the console cannot listen on ${address}: ${messageOf(error)}`;
    throw failed({ code: "CANNOT_LISTEN", message, next: "choose another port" });
  });
  const timer = setInterval(() => sessions.endExpired(), EXPIRY_CHECK_MS).unref();
  return {
    port: (server.address() as AddressInfo).port,
    close(): void {
      clearInterval(timer);
      sessions.endAll();
      server.close();
      server.closeAllConnections();
    },
  };
}
