import { spawn } from "node:child_process";
import { generateKeyPairSync } from "node:crypto";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { createServer, request } from "node:https";
import { createServer as createListener } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import { expect, vi } from "vitest";
import { fetchSources } from "../../deploy/lab/image/sources.js";
import { writeFiles } from "./write-files.js";

const TOKEN = "bare-api-token";

async function freePort() {
  const listener = createListener().listen(0, "127.0.0.1");
  await once(listener, "listening");
  const { port } = listener.address();
  await once(listener.close(), "close");
  return port;
}

/** A real kube-apiserver and etcd on loopback, with no controller and no kubelet. */
export class BareApiServer {
  folder = mkdtempSync(join(tmpdir(), "slipway-api-"));
  children = [];
  /** Sees each call that comes by `kubeconfig`. It may wait, and may give a status to answer with instead. */
  intercept: (method: string, path: string, body: string) => unknown = () => undefined;

  async start(moreFlags = {}) {
    const { kubernetes, trixie } = await fetchSources("1.34.3", () => undefined);
    const key = generateKeyPairSync("ec", { namedCurve: "P-256" }).privateKey.export({ type: "sec1", format: "pem" });
    writeFiles(this.folder, { key, tokens: `${TOKEN},admin,1,system:masters\n` });
    this.port = await freePort();
    const run = (program, flags) => {
      const child = spawn(
        program,
        Object.entries(flags).map(([name, value]) => `--${name}=${value}`),
        { cwd: this.folder, stdio: "ignore" },
      );
      this.children.push({ child, ended: once(child, "close") });
    };
    const etcd = `http://127.0.0.1:${await freePort()}`;
    run(join(trixie, "usr/bin/etcd"), {
      "listen-client-urls": etcd,
      "advertise-client-urls": etcd,
      "listen-peer-urls": "http://127.0.0.1:0",
      "unsafe-no-fsync": true,
    });
    run(join(kubernetes, "kube-apiserver"), {
      ...{
        "etcd-servers": etcd,
        "bind-address": "127.0.0.1",
        "secure-port": this.port,
        "cert-dir": ".",
        "token-auth-file": "tokens",
      },
      ...{
        "advertise-address": "127.0.0.1",
        "endpoint-reconciler-type": "none",
        "disable-admission-plugins": "ServiceAccount",
      },
      ...{
        "service-account-issuer": "test",
        "service-account-key-file": "key",
        "service-account-signing-key-file": "key",
      },
      ...moreFlags,
    });
    const isUp = async () => {
      this.ca = readFileSync(join(this.folder, "apiserver.crt"));
      await this.call("GET", "/api/v1/namespaces/default");
      expect((await this.send("GET", "/readyz", undefined, { authorization: `Bearer ${TOKEN}` })).status).toBe(200);
    };
    await vi.waitFor(isUp, { timeout: 180_000, interval: 250 });
    await this.startFront();
    return this;
  }

  async startFront() {
    this.front = createServer(
      { cert: this.ca, key: readFileSync(join(this.folder, "apiserver.key")) },
      async (incoming, outgoing) => {
        const { method, url, headers } = incoming;
        const body = await buffer(incoming);
        const instead = await this.intercept(method, url, String(body));
        const answer = instead
          ? { status: instead, text: '{"message": "injected"}' }
          : await this.send(method, url, body, headers);
        outgoing.writeHead(answer.status, { "content-type": "application/json" }).end(answer.text);
      },
    );
    await once(this.front.listen(0, "127.0.0.1"), "listening");
    this.kubeconfig = JSON.stringify({
      "current-context": "test",
      contexts: [{ name: "test", context: { cluster: "api.example.com:6443", user: "admin" } }],
      clusters: [
        {
          name: "api.example.com:6443",
          cluster: {
            server: `https://127.0.0.1:${this.front.address().port}`,
            "certificate-authority-data": this.ca.toString("base64"),
          },
        },
      ],
      users: [{ name: "admin", user: { token: TOKEN } }],
    });
  }

  async send(method, path, body = undefined, headers = {}) {
    const outgoing = request({
      host: "127.0.0.1",
      port: this.port,
      ca: this.ca,
      method,
      path,
      headers: { ...headers, "accept-encoding": "identity" },
    });
    const [incoming] = await once(outgoing.end(body), "response");
    return { status: incoming.statusCode, text: String(await buffer(incoming)) };
  }

  async call(method, path, object = undefined) {
    const body = Buffer.from(JSON.stringify(object) ?? "");
    const headers = {
      authorization: `Bearer ${TOKEN}`,
      "content-length": body.length,
      "content-type": `application/${method === "PATCH" ? "merge-patch+" : ""}json`,
    };
    const { status, text } = await this.send(method, path, body, headers);
    if (status >= 300) throw Object.assign(new Error(`${method} ${path}: ${text}`), { status });
    return JSON.parse(text);
  }

  list = async (path) => (await this.call("GET", path)).items;

  async stop() {
    this.front?.close().closeAllConnections();
    for (const { child, ended } of this.children) await (child.kill("SIGKILL") && ended);
    rmSync(this.folder, { recursive: true });
  }
}
