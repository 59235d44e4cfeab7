import { Counter, collectDefaultMetrics, Gauge, Histogram, Registry } from "prom-client";
import type { Measurement } from "./measure.js";
import { measurements } from "./measure.js";

/** Prometheus metrics of this process, from now on. */
export function collectMetrics(): Registry {
  const registry = new Registry();
  const registers = [registry];
  collectDefaultMetrics({ register: registry });
  const running = new Gauge({
    name: "slipway_steps_running",
    help: "Steps under way here.",
    labelNames: ["service"],
    registers,
  });
  const steps = new Histogram({
    ...{ name: "slipway_step_duration_seconds", help: "Tries of steps that ended here.", registers },
    labelNames: ["service", "pool", "phase", "outcome"],
    buckets: [0.1, 1, 5, 30, 120, 600, 3_600],
  });
  const operations = new Counter({
    name: "slipway_operations_total",
    help: "Operations that ended here.",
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
    else {
      const { of: _, seconds, ...labels } = measured;
      running.dec({ service: labels.service });
      steps.observe(labels, seconds);
    }
  });
  return registry;
}
