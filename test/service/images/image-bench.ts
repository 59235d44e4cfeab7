import { readdirSync } from "node:fs";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import { gzipSync } from "node:zlib";
import { pack } from "tar-stream";
import { expect, onTestFinished, vi } from "vitest";
import { Output } from "../../../cli/output/output.js";
import { runProgram } from "../../../cli/program.js";
import { sha256 } from "../../../lib/digest.js";
import { connectApi } from "../../../lib/grpc/connect-api.js";
import { readTar } from "../../../lib/images/tar.js";
import { startOrchestrator } from "../../../services/orchestrator/index.js";
import { startRegistry } from "../../../services/registry/index.js";
import { realNats } from "../../support/real-nats.js";
import { UpstreamMirror } from "../../support/upstream-mirror.js";
import { writeFiles } from "../../support/write-files.js";
import { temporaryFolder } from "../cli/slipway-process.js";

// Each command's Output listens to both.
for (const stream of [process.stdout, process.stderr]) stream.setMaxListeners(0);

class KeptOutput extends Output {
  value;
  said = "";
  verbatim(text) {
    this.value ??= JSON.parse(text);
  }
  print() {}
  notes(lines) {
    this.said += lines.map((line) => `${line}\n`).join("");
  }
}

/** Entries are [header, content]. */
export function tar(entries) {
  const archive = pack();
  for (const [header, content = ""] of entries) archive.entry(header, content);
  archive.finalize();
  return buffer(archive);
}

export async function untar(bytes) {
  const files = {};
  await readTar(
    (async function* () {
      yield bytes;
    })(),
    async ({ header, path, content }) => {
      if (header.type !== "directory") files[path] = Object.assign(await buffer(content), { header });
    },
  );
  return files;
}

/** An archive as another tool might write it, with a layer for each list of entries. */
export async function ociArchive(layerEntries, { alter = (layer) => layer, config = {}, index = {} } = {}) {
  const layers = await Promise.all(layerEntries.map(async (entries) => gzipSync(await tar(entries), { level: 1 })));
  const named = (type, content) => ({
    mediaType: `application/vnd.oci.image.${type}`,
    digest: `sha256:${sha256(content)}`,
    size: content.length,
  });
  const settings = JSON.stringify({ architecture: "amd64", os: "linux", ...config });
  const manifest = JSON.stringify({
    schemaVersion: 2,
    config: named("config.v1+json", settings),
    layers: layers.map((layer) => named("layer.v1.tar+gzip", layer)),
    ...index,
  });
  const annotations = { "org.opencontainers.image.ref.name": "docker.io/library/k:1" };
  const blob = (content, stored = content) => [{ name: `blobs/sha256/${sha256(content)}` }, stored];
  const bytes = await tar([
    ...layers.map((layer) => blob(layer, alter(layer))),
    blob(settings),
    blob(manifest),
    [{ name: "oci-layout" }, '{"imageLayoutVersion":"1.0.0"}'],
    [{ name: "index.json" }, JSON.stringify({ manifests: [{ ...named("manifest.v1+json", manifest), annotations }] })],
  ]);
  return { bytes, layers };
}

export async function startMirror() {
  const mirror = await new UpstreamMirror(temporaryFolder()).serve();
  onTestFinished(mirror.close);
  return mirror;
}

/** A server with an empty store, and `slipway image … --server` on it: in this process, where it starts at once. */
export async function imageBench() {
  const connect = await realNats();
  const context = await connect("orchestrator");
  const registry = await startRegistry(await connect("registry"));
  const server = `unix:${join(temporaryFolder(), "api.sock")}`;
  const orchestrator = await startOrchestrator(context, { addresses: [server], mode: "server" });
  const api = connectApi(server, { caller: "tester" });
  onTestFinished(async () => {
    api.close();
    await Promise.all([orchestrator.close(), registry.close()]);
  });
  const folder = temporaryFolder();
  const env = { SLIPWAY_CACHE: join(folder, "cache"), DOCKER_CONFIG: join(folder, "docker"), SLIPWAY_HOME: folder };

  const attempt = async (...args) => {
    const output = new KeptOutput(true);
    for (const [name, value] of Object.entries(env)) vi.stubEnv(name, value);
    await runProgram(["image", ...args, "--server", server], output).catch((error) => output.fail(error));
    vi.unstubAllEnvs();
    return { exitCode: output.exitCode, said: output.said, value: output.value, ...output.value?.error?.problems[0] };
  };
  const image = async (...args) => {
    const { exitCode, said, value } = await attempt(...args);
    expect(exitCode, said).toBe(0);
    return value;
  };
  const fileOf = (bytes) => join(writeFiles(temporaryFolder(), { "image.tar": bytes }), "image.tar");
  const build = (name, files, ...flags) => image("build", "-t", name, writeFiles(temporaryFolder(), files), ...flags);
  const storedFiles = () =>
    readdirSync(join(context.settings.home, "images"), { recursive: true, withFileTypes: true })
      .filter((entry) => entry.isFile())
      .map(({ name }) => name)
      .sort();
  return { api, context, server, folder, env, attempt, image, build, fileOf, storedFiles };
}
