import { once } from "node:events";
import { createServer, type Server, type ServerResponse } from "node:http";
import { Counter, collectDefaultMetrics, Gauge, Histogram, Registry } from "prom-client";
import { failed, logAsWarning, messageOf } from "../../lib/errors.js";
import { type Measurement, measurements } from "../../lib/metrics.js";
import { splitHostPort } from "../../lib/network.js";
import { coalesce } from "../../lib/waiting.js";
import { renderFleetMetrics } from "./fleet-metrics.js";

/** Starts collecting this process's Prometheus metrics, and returns the function that renders them. */
function collectMetrics(): () => Promise<string> {
  let renderFleet = async (): Promise<string> => "";
  const registry = new Registry();
  const registers = [registry];
  collectDefaultMetrics({ register: registry });
  const running = new Gauge({
    name: "slipway_steps_running",
    help: "Steps that this process is running.",
    labelNames: ["service"],
    registers,
  });
  const steps = new Histogram({
    name: "slipway_step_duration_seconds",
    help: "Duration of the step attempts that this process ran.",
    registers,
    labelNames: ["service", "pool", "phase", "outcome"],
    buckets: [0.1, 1, 5, 30, 120, 600, 3_600],
  });
  const operations = new Counter({
    name: "slipway_operations_total",
    help: "Operations that ended in this process.",
    labelNames: ["workflow", "state"],
    registers,
  });
  const calls = new Counter({
    name: "slipway_api_calls_total",
    help: "gRPC calls, by status.",
    labelNames: ["method", "code"],
    registers,
  });
  measurements.subscribe((message) => {
    const measured = message as Measurement;
    if (measured.of === "step-start") running.inc({ service: measured.service });
    else if (measured.of === "operation") operations.inc({ workflow: measured.workflow, state: measured.state });
    else if (measured.of === "call") calls.inc({ method: measured.method, code: measured.code });
    else if (measured.of === "fleet") renderFleet = coalesce(() => renderFleetMetrics(measured.read));
    else {
      const { of: _, seconds, ...labels } = measured;
      running.dec({ service: labels.service });
      steps.observe(labels, seconds);
    }
  });
  return async () => (await Promise.all([registry.metrics(), renderFleet()])).join("");
}

/** Serves /healthz, /readyz and /metrics. They name clusters, but reveal no host, no caller and no problem's text. */
export async function serveStatus(address: string, whyNotReady: () => Promise<string | undefined>): Promise<Server> {
  const metrics = collectMetrics();
  const answer = async (path: string | undefined, response: ServerResponse): Promise<unknown> => {
    if (path === "/metrics")
      return response.setHeader("content-type", Registry.PROMETHEUS_CONTENT_TYPE).end(await metrics());
    if (path !== "/healthz" && path !== "/readyz") return response.writeHead(404).end();
    const fault = path === "/readyz" ? await whyNotReady() : undefined;
    return response.writeHead(fault ? 503 : 200).end(`${fault ?? "ok"}\n`);
  };
  const server = createServer(({ url }, response) => {
    answer(url?.split("?")[0], response).catch((error: unknown) => {
      logAsWarning("cannot answer a status request")(error);
      response.destroy();
    });
  });
  await once(server.listen(splitHostPort(address)), "listening").catch((error: unknown) => {
    throw failed({
      code: "CANNOT_LISTEN",
      message: `cannot listen on ${address}: ${messageOf(error)}`,
      next: "choose another --status-listen",
    });
  });
  return server;
}
