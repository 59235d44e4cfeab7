import { expect } from "vitest";
import { packagePath } from "../../lib/package-path.js";
import { eventually } from "./real-lab.js";

export const BUSYBOX = "sea.hub:5000/library/busybox:lab";

export const pod = (name, spec = {}, metadata = {}) => ({
  apiVersion: "v1",
  kind: "Pod",
  metadata: { name, labels: { app: name }, ...metadata },
  spec: {
    terminationGracePeriodSeconds: 1,
    containers: [{ name: "main", image: BUSYBOX, command: ["sleep", "99999"] }],
    ...spec,
  },
});

export const budget = (name, app, minAvailable = 1) => ({
  apiVersion: "policy/v1",
  kind: "PodDisruptionBudget",
  metadata: { name },
  spec: { minAvailable, selector: { matchLabels: { app } } },
});

/** Two web servers that end gracefully, as any that must lose no request has to, with a budget and the node port 30080. */
export function web(more = {}) {
  const container = {
    name: "main",
    image: BUSYBOX,
    command: ["sh", "-c", "trap exit TERM; echo ok >/tmp/index.html; httpd -f -p 8080 -h /tmp & wait"],
    readinessProbe: { httpGet: { port: 8080 }, periodSeconds: 2, timeoutSeconds: 5 },
    lifecycle: { preStop: { exec: { command: ["sleep", "10"] } } },
    ...more,
  };
  const [metadata, labels] = [{ name: "web" }, { app: "web" }];
  const template = { metadata: { labels }, spec: { containers: [container] } };
  return [
    {
      apiVersion: "apps/v1",
      kind: "Deployment",
      metadata,
      spec: { replicas: 2, selector: { matchLabels: labels }, template },
    },
    {
      apiVersion: "v1",
      kind: "Service",
      metadata,
      spec: { type: "NodePort", selector: labels, ports: [{ port: 8080, nodePort: 30080 }] },
    },
    budget("web", "web"),
  ];
}

/** Starts a client that calls the URL again and again. Returns a check that it still runs, and that no call has failed. */
export async function keepCalling(lab, url) {
  const client = lab.daemon([process.execPath, packagePath("test/support/call-service.mjs"), url]);
  const outcomes = () => client.stdout.split("\n").slice(0, -1);
  await client.prints("ok");
  return async () => {
    const made = outcomes().length;
    await eventually(() => expect(outcomes().length).toBeGreaterThan(made));
    expect(outcomes().filter((outcome) => outcome !== "ok")).toEqual([]);
  };
}
