import { once } from "node:events";
import { createServer } from "node:http";
import { Agent } from "node:https";
import { connect } from "node:net";
import { expect, onTestFinished, test } from "vitest";
import { watchNode } from "../../../../services/kube/access/watch-node.js";
import { isNodeReady } from "../../../../services/kube/nodes/read-nodes.js";

const event = (type, status) =>
  `${JSON.stringify({ type, object: { status: { conditions: [{ type: "Ready", status }] } } })}\n`;

/** A stand-in for the API server, which cannot be made to break off on cue. */
async function watching(answer, timeoutMs = 60_000) {
  const server = createServer((request, response) => answer(response, ending, request)).listen(0, "127.0.0.1");
  await once(server, "listening");
  onTestFinished(() => server.close().closeAllConnections());
  const agent = Object.assign(new Agent(), { createConnection: () => connect(server.address().port, "127.0.0.1") });
  const ending = new AbortController();
  return watchNode(agent, { name: "a&b", passes: isNodeReady, timeoutMs, signal: ending.signal });
}

test("it watches the one Node, and hangs up once that passes, however the events are cut", async () => {
  let [query, hungUp] = [];
  const text = event("ADDED", "False") + event("MODIFIED", "True");
  const answer = (response, _ending, request) => {
    [query, hungUp] = [new URL(request.url, "https://api").searchParams, once(response, "close")];
    response.write(text.slice(0, -20), () => response.write(text.slice(-20)));
  };
  expect(await watching(answer)).toBe(true);
  expect(Object.fromEntries(query)).toEqual({ watch: "true", fieldSelector: "metadata.name=a&b" });
  await hungUp;
});

test.each([
  ["the Node is deleted", (response) => response.write(event("DELETED", "True"))],
  ["the server ends the watch", (response) => response.end(event("ADDED", "False"))],
  ["the server refuses", (response) => response.writeHead(403).end('{"kind":"Status"}\n')],
  ["the answer is no JSON", (response) => response.write("<html>\n")],
  ["the connection breaks at once", (response) => response.destroy()],
  ["the connection breaks later", (response) => response.write(event("ADDED", "False"), () => response.destroy())],
  ["it is cancelled before an answer", (_response, ending) => ending.abort()],
  ["it is cancelled later", (response, ending) => response.write(event("ADDED", "False"), () => ending.abort())],
])("it gives false when %s", async (_case, answer) => {
  expect(await watching(answer)).toBe(false);
});

test("it gives false when the server stays silent", async () => {
  expect(await watching((response) => response.write(event("ADDED", "False")), 20.5)).toBe(false);
});
