import { once } from "node:events";
import type { Agent, IncomingMessage } from "node:http";
import { get } from "node:https";
import type { V1Node } from "@kubernetes/client-node";

export interface NodeWatch {
  name: string;
  /** Receives the API's raw JSON, in which timestamps are strings. */
  passes(node: V1Node): boolean;
  timeoutMs: number;
  signal: AbortSignal;
}

/**
 * Resolves to true as soon as the Node passes the test, and to false if the watch ends first. Rejects if the watch is
 * refused or breaks.
 */
export async function watchNode(
  agent: Agent,
  { name, passes, timeoutMs, signal: cancel }: NodeWatch,
): Promise<boolean> {
  const timeout = new AbortController();
  const timer = setTimeout(() => timeout.abort(), timeoutMs);
  const signal = AbortSignal.any([cancel, timeout.signal]);
  // With no resourceVersion, the first event is the Node as it is now.
  const query = new URLSearchParams({ watch: "true", fieldSelector: `metadata.name=${name}` });
  const request = get(`https://kubernetes/api/v1/nodes?${query}`, { agent, signal }).on("error", () => undefined);
  try {
    const [response] = (await once(request, "response", { signal })) as [IncomingMessage];
    if (response.statusCode !== 200) throw new Error(`the API answered with status ${response.statusCode}`);
    let unfinished = "";
    for await (const text of response.setEncoding("utf8")) {
      const lines = `${unfinished}${text}`.split("\n");
      unfinished = lines.pop() ?? "";
      for (const line of lines) {
        const { type, object }: { type?: string; object: V1Node } = JSON.parse(line);
        if (type === "DELETED") return false;
        if (type !== "ADDED" && type !== "MODIFIED") throw new Error("the API ended the watch with an error");
        if (passes(object)) return true;
      }
    }
    return false;
  } catch (error) {
    if (signal.aborted) return false;
    throw error;
  } finally {
    clearTimeout(timer);
    request.destroy();
  }
}
