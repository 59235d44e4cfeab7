import { EventEmitter, once } from "node:events";
import { promisify } from "node:util";
import { Server, ServerCredentials } from "@grpc/grpc-js";
import { onTestFinished } from "vitest";
import { codec } from "../../../lib/contracts/codec.js";
import { operationCodec, operationEventCodec } from "../../../lib/contracts/codecs.js";
import type * as v1 from "../../../lib/contracts/types.js";
import { addService } from "../../../services/orchestrator/api/add-service.js";

/** A gRPC server with one operation, whose events the test writes. It shows what the client sends and prints. */
export async function startScriptedServer() {
  const plan = codec<v1.PlanSummary>("PlanSummary").create({
    cluster: "harbour",
    digest: "plan-digest",
    changes: [{ action: "add-worker", host: "192.0.2.10", detail: "" }],
    steps: [
      { phase: "rootfs", host: "192.0.2.10" },
      { phase: "save-state", host: "" },
    ],
  });
  const operation = operationCodec.create({
    id: "op-1",
    cluster: "harbour",
    workflow: "apply",
    state: "OPERATION_STATE_RUNNING",
    startedAt: new Date().toISOString(),
    plan,
  });
  const events: v1.OperationEvent[] = [];
  const calls: { method: string; request: Record<string, unknown> }[] = [];
  const changed = new EventEmitter();
  const answer = (method: string, response: object) => async (request: Record<string, unknown>) => {
    calls.push({ method, request });
    return response;
  };
  const answering = (methods: string[]) =>
    Object.fromEntries(methods.map((name) => [name, answer(name, { operation })]));
  const clusters = { ...answering(["apply", "scaleUp", "scaleDown", "deleteCluster"]), plan: answer("plan", { plan }) };
  const operations = {
    ...answering(["getOperation", "cancelOperation"]),
    async *watchOperation(request: v1.WatchOperationRequest, signal: AbortSignal) {
      calls.push({ method: "watchOperation", request: { ...request } });
      for (let sent = request.afterSequence; sent < events.length || operation.state === "OPERATION_STATE_RUNNING"; ) {
        if (sent < events.length) yield { event: events[sent++] };
        else await once(changed, "event", { signal });
      }
    },
  };

  let server: Server;
  const listen = (port: number) => {
    server = new Server();
    addService(server, "ClusterService", () => clusters as unknown as v1.ClusterService);
    addService(server, "OperationService", () => operations as unknown as v1.OperationService);
    return promisify(server.bindAsync.bind(server))(`127.0.0.1:${port}`, ServerCredentials.createInsecure());
  };
  const port = await listen(0);
  onTestFinished(() => server.forceShutdown());

  const emit = (fields: Partial<v1.OperationEvent>) => {
    events.push(operationEventCodec.create({ sequence: events.length + 1, time: new Date().toISOString(), ...fields }));
    changed.emit("event");
  };
  return {
    address: `127.0.0.1:${port}`,
    plan,
    emit,
    requestsTo: (method: string) => calls.filter((call) => call.method === method).map((call) => call.request),
    end(state: v1.OperationState, fields: Partial<v1.Operation> = {}) {
      Object.assign(operation, { state, endedAt: new Date().toISOString(), ...fields });
      emit({ type: "EVENT_TYPE_ENDED", state });
    },
    crash: () => server.forceShutdown(),
    restart: () => listen(port),
  };
}
