import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { copyFileSync, existsSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { dirname, join } from "node:path";
import { promisify } from "node:util";
import { vi } from "vitest";
import { condaPrograms } from "../../deploy/lab/image/sources.js";
import { sha256 } from "../../lib/digest.js";
import { certify } from "./own-ca.js";

export const ACCESS_KEY = { accessKeyId: "backup-writer", secretAccessKey: "s3cr3t/of+the=bucket" };

async function freePort() {
  const server = createServer();
  await once(server.listen(0, "127.0.0.1"), "listening");
  const { port } = server.address();
  await promisify(server.close.bind(server))();
  return port;
}

/**
 * MinIO on loopback, with TLS from a private CA. Tests look at it through curl and on its disk, so that no check depends
 * on Slipway's own client. `wrapper` runs a command where the server is to be reached, such as inside a lab.
 */
export async function realS3(folder, { wrapper = [], env = {} } = {}) {
  const programs = await condaPrograms("minio", ["minio-server=2025.01.20.14.49.07"], ["bin/minio"], () => undefined);
  const [data, certs, port] = [join(folder, "data"), join(folder, "certs"), await freePort()];
  for (const each of [data, certs]) mkdirSync(each, { recursive: true });
  const ca = certify(folder, "storage-ca");
  const own = certify(folder, "storage", { issuer: ca, extensions: ["subjectAltName=IP:127.0.0.1,DNS:localhost"] });
  copyFileSync(own.certFile, join(certs, "public.crt"));
  copyFileSync(own.keyFile, join(certs, "private.key"));
  const endpoint = `https://127.0.0.1:${port}`;
  const [wrapperEnv, transfer] = [{ PATH: process.env.PATH, ...env }, join(folder, "transfer")];

  async function curl(path, ...flags) {
    const login = ["--aws-sigv4", "aws:amz:us-east-1:s3", "--user", Object.values(ACCESS_KEY).join(":")];
    const [program, ...args] = [...wrapper, "curl", "-sSf", "--noproxy", "*", "--cacert", ca.certFile, ...login];
    await promisify(execFile)(program, [...args, ...flags, `${endpoint}/${path}`], { env: wrapperEnv });
  }
  const hashOf = (content) => ["-H", `x-amz-content-sha256: ${sha256(content)}`];
  const filesIn = (path) => (existsSync(path) ? readdirSync(path, { recursive: true }) : []);

  let running: { child: ReturnType<typeof spawn>; ended: Promise<unknown> } | undefined;
  const storage = {
    endpoint,
    port,
    ca,
    async start() {
      const settings = [
        ...[`MINIO_ROOT_USER=${ACCESS_KEY.accessKeyId}`, `MINIO_ROOT_PASSWORD=${ACCESS_KEY.secretAccessKey}`],
        // MinIO must call nobody: it would otherwise look for updates.
        ...["MINIO_UPDATE=off", "MINIO_CALLHOME_ENABLE=off", "MINIO_BROWSER=off", "MINIO_CI_CD=on", `HOME=${folder}`],
      ];
      const server = [
        join(programs, "minio"),
        "server",
        "--quiet",
        "--certs-dir",
        certs,
        "--address",
        `127.0.0.1:${port}`,
      ];
      const [program, ...args] = [...wrapper, "env", "-i", ...settings, ...server, data];
      const child = spawn(program, args, { env: wrapperEnv, stdio: ["ignore", "pipe", "pipe"] });
      let log = "";
      for (const stream of [child.stdout, child.stderr]) stream.on("data", (text) => (log += text));
      running = { child, ended: once(child, "close") };
      const answers = () => curl("", ...hashOf("")).catch((error) => Promise.reject(new Error(`${error}\n${log}`)));
      await vi.waitFor(answers, { timeout: 180_000, interval: 200 });
    },
    /** As in a power cut. */
    async stop() {
      running?.child.kill("SIGKILL");
      await running?.ended;
      running = undefined;
    },
    createBucket: (name) => curl(name, "-X", "PUT", ...hashOf("")),
    async put(url, content) {
      writeFileSync(transfer, content);
      await curl(url.replace("s3://", ""), "-T", transfer, ...hashOf(content));
    },
    async get(url) {
      await curl(url.replace("s3://", ""), "-o", transfer, ...hashOf(""));
      return readFileSync(transfer);
    },
    /** The URLs of a bucket's objects, each of which MinIO keeps as a folder with an xl.meta. */
    objectsIn: (bucket) =>
      filesIn(join(data, bucket))
        .flatMap((path) => (path.endsWith("/xl.meta") ? `s3://${bucket}/${dirname(path)}` : []))
        .sort(),
    unfinishedUploads: () => filesIn(join(data, ".minio.sys/multipart")).filter((path) => path.endsWith("/xl.meta")),
  };
  await storage.start();
  return storage;
}
