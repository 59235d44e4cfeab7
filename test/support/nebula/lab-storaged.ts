import { once } from "node:events";
import { createServer } from "node:http";
import { join } from "node:path";
import { expect } from "vitest";
import { GATEWAY } from "../../../deploy/lab/hosts/switch.js";
import { packagePath } from "../../../lib/package-path.js";
import { eventually, SLIPWAY } from "../real-lab.js";
import { pod } from "../workloads.js";
import { StandInMetad } from "./stand-in-metad.js";
import { range, SET, Storaged, statefulSet, TEMPLATES } from "./storaged.js";

const [BEATS_PORT, FIRST_METAD_PORT] = [19000, 19001];
const TELL = `tell() { wget -qO /dev/null -T 5 "http://${GATEWAY}:${BEATS_PORT}/$1/$HOSTNAME"; }`;
// Like the real one, it turns Ready only once metad takes its heartbeat.
const STORAGED = `${TELL}; trap 'tell stop; exit' TERM
until tell beat; do sleep 1; done; httpd -p 19779 -h /etc; while :; do sleep 9999 & wait; done`;

export const localVolume = (name, node, claimRef) => ({
  ...{ apiVersion: "v1", kind: "PersistentVolume", metadata: { name } },
  spec: {
    ...{ claimRef, accessModes: ["ReadWriteOnce"], capacity: { storage: "1Mi" }, storageClassName: "local" },
    hostPath: { path: `/srv/${name}`, type: "DirectoryOrCreate" },
    nodeAffinity: {
      required: {
        nodeSelectorTerms: [{ matchExpressions: [{ key: "kubernetes.io/hostname", operator: "In", values: [node] }] }],
      },
    },
  },
});

/** A real StatefulSet with volumes on lab hosts. Its pods report to the stand-in, and metad's pods pass calls on to it. */
export class LabStoraged extends Storaged {
  namespace = "default";

  constructor(readonly lab) {
    super();
  }

  get = async (path) => JSON.parse(await this.lab.kubectl("get", "--raw", path));

  start(...args) {
    const running = this.lab.daemon([...SLIPWAY, ...args]);
    const ended = running.ended.then(([code]) => ({ code, stdout: running.stdout, stderr: running.stderr }));
    return { ...running, ended };
  }

  /** `nodes` has the node of each ordinal's volumes. */
  async up(nodes) {
    const { lab, namespace } = this;
    const socket = (name) => join(lab.home, `${name}.sock`);
    const nameOf = (index) => `graph-metad-${index}.graph-metad.${namespace}.svc.cluster.local:9559`;
    this.metad = await new StandInMetad().start({ listenOn: (index) => [socket(index)], nameOf });
    this.beats = createServer(({ url }, response) => {
      const host = this.host(url.split("-").at(-1));
      if (url.startsWith("/stop")) this.metad.podStops(host);
      response.writeHead(url.startsWith("/stop") || this.metad.heartbeat(host) ? 200 : 403).end();
    });
    await once(this.beats.listen(socket("beats")), "listening");
    const ports = [
      `${BEATS_PORT}=${socket("beats")}`,
      ...range(0, 3).map((index) => `${FIRST_METAD_PORT + index}=${socket(index)}`),
    ];
    await lab.daemon([process.execPath, packagePath("test/support/relay.mjs"), ...ports]).prints("relaying");

    const labels = { app: "graph-metad" };
    const members = range(0, 3).map((index) => {
      const member = pod(`graph-metad-${index}`, { nodeName: "host1" }, { labels });
      member.spec.containers[0].command = `nc -ll -p 9559 -e nc ${GATEWAY} ${FIRST_METAD_PORT + index}`.split(" ");
      return member;
    });
    const service = {
      apiVersion: "v1",
      kind: "Service",
      metadata: { name: "graph-metad" },
      spec: { clusterIP: "None", selector: labels },
    };
    const volumes = nodes.flatMap((node, ordinal) =>
      TEMPLATES.map((name) =>
        localVolume(`${name}-${ordinal}`, node, { namespace, name: `${name}-${SET}-${ordinal}` }),
      ),
    );
    const container = {
      command: ["sh", "-c", STORAGED],
      readinessProbe: { tcpSocket: { port: 19779 }, periodSeconds: 1, timeoutSeconds: 5 },
    };
    this.metad.addHosts(this.hosts(0, 3));
    await eventually(() => lab.kubectl("get", "serviceaccount", "default"));
    await lab.create(service, ...members, ...volumes, statefulSet(namespace, 3, container));
    await eventually(() => expect(this.metad.online.size).toBe(3));
    await lab.kubectl("wait", "--for=condition=Ready", "pod", "--all", "--timeout=3m");
    this.addSpaces();
    return this;
  }

  stop() {
    this.metad?.stop();
    this.beats?.close();
  }
}
