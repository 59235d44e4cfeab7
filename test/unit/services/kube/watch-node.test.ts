import { once } from "node:events";
import { createServer } from "node:http";
import { Agent } from "node:https";
import { connect } from "node:net";
import { expect, onTestFinished, test } from "vitest";
import { watchNode } from "../../../../services/kube/access/cluster-api.js";
import { isNodeReady } from "../../../../services/kube/cluster/nodes.js";

const event = (type, status) =>
  `${JSON.stringify({ type, object: { status: { conditions: [{ type: "Ready", status }] } } })}\n`;

/** A stand-in for the API server, which cannot be made to break off on cue. `later` runs once the first event is read. */
async function watching({ first, later, timeoutMs = 60_000 }) {
  const call = { ending: new AbortController() };
  const server = createServer((request, response) => first(Object.assign(call, { request, response })));
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => server.close().closeAllConnections());
  const agent = Object.assign(new Agent(), { createConnection: () => connect(server.address().port, "127.0.0.1") });
  const passes = (node) => {
    if (!isNodeReady(node)) setImmediate(() => later?.(call));
    return isNodeReady(node);
  };
  return watchNode(agent, { name: "a&b", passes, timeoutMs, signal: call.ending.signal });
}

const notReady = ({ response }) => response.write(event("ADDED", "False"));

test("it watches the one Node, and hangs up once that passes, however the events are cut", async () => {
  let [query, hungUp] = [];
  const text = event("ADDED", "False") + event("MODIFIED", "True");
  const first = ({ request, response }) => {
    [query, hungUp] = [new URL(request.url, "https://api").searchParams, once(response, "close")];
    response.write(text.slice(0, -20));
  };
  expect(await watching({ first, later: ({ response }) => response.write(text.slice(-20)) })).toBe(true);
  expect(Object.fromEntries(query)).toEqual({ watch: "true", fieldSelector: "metadata.name=a&b" });
  await hungUp;
});

test.each([
  ["the Node is deleted", { first: ({ response }) => response.write(event("DELETED", "True")) }],
  ["the server ends the watch", { first: notReady, later: ({ response }) => response.end() }],
  ["the server stays silent", { first: notReady, timeoutMs: 20.5 }],
  ["it is cancelled before an answer", { first: ({ ending }) => ending.abort() }],
  ["it is cancelled later", { first: notReady, later: ({ ending }) => ending.abort(), timeoutMs: 600_000 }],
])("it gives false when %s", async (_case, server) => {
  expect(await watching(server)).toBe(false);
});

test.each([
  ["the server refuses", { first: ({ response }) => response.writeHead(403).end("{}") }, /status 403/],
  ["the server sends an error", { first: ({ response }) => response.write(event("ERROR")) }, /with an error/],
  ["the answer is no JSON", { first: ({ response }) => response.write("<html>\n") }, /JSON/],
  ["the connection breaks at once", { first: ({ response }) => response.destroy() }, /hang up|ECONNRESET/],
  ["the connection breaks later", { first: notReady, later: ({ response }) => response.destroy() }, /aborted/],
])("it fails when %s", async (_case, server, message) => {
  await expect(watching(server)).rejects.toThrow(message);
});
