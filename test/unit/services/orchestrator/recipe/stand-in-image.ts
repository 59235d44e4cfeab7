import { expect } from "vitest";
import { HostFiles } from "../../../../../lib/clusterfile/host-files.js";
import { parseClusterfile } from "../../../../../lib/clusterfile/parse-clusterfile.js";
import { Findings } from "../../../../../lib/clusterfile/report.js";
import { resolveRecipe } from "../../../../../services/orchestrator/cluster/recipe/resolve-recipe.js";

export const RUNTIME = "cluster.alpha.sealer.io/container-runtime-type";
export const VERSION = "cluster.alpha.sealer.io/cluster-runtime-version";
export const OPTIONAL = "slipway.io/optional-scripts";

export const stream = (...documents) => documents.map((document) => JSON.stringify(document)).join("\n---\n");
export const config = (path, data, more) => ({ kind: "Config", spec: { path, data, ...more } });
export const application = (spec) => ({ kind: "Application", spec });
export const launching = (...apps) => ({ applications: apps, launch: { app_names: apps.map(({ name }) => name) } });
export const plugin = (name, data) => ({
  kind: "Plugin",
  metadata: { name },
  spec: { type: "SHELL", action: "pre-install", data },
});

/** A file of `undefined` is left out of the image. `platforms` holds each architecture's own files. */
export function resolve({
  cluster,
  documents = [],
  files,
  labels,
  extension = {},
  platforms = { amd64: {} },
  holders = [],
}) {
  const hosts = [{ ips: ["192.0.2.1"], roles: ["master"] }];
  const text = stream(
    { kind: "Cluster", metadata: { name: "c" }, spec: { image: "k:1", hosts, ...cluster } },
    ...documents,
  );
  const { spec, problems } = parseClusterfile("Clusterfile", Buffer.from(text));
  expect(problems).toEqual([]);
  const scripts = { "scripts/containerd.sh": "", "scripts/init-kube.sh": "", "scripts/init-registry.sh": "" };
  const platform = ([architecture, own]) => ({
    architecture,
    labels: { [RUNTIME]: "containerd", [VERSION]: "v1.34.3", ...labels },
    extension: typeof extension === "string" ? extension : JSON.stringify(extension),
    layers: [{ digest: `sha256:${architecture}` }],
    containerImages: {},
    files: Object.fromEntries(
      Object.entries({ ...scripts, ...files, ...own })
        .filter(([, content]) => content !== undefined)
        .map(([path, content]) => [path, { mode: 0o750, digest: `=${content}` }]),
    ),
  });
  return resolveRecipe(spec, {
    record: { image: { digest: "sha256:abc" }, holders },
    contents: { platforms: Object.entries(platforms).map(platform) },
    readBlob: async (digest) => Buffer.from(digest.slice(1)),
  });
}

export const recipeOf = async (input) => (await resolve(input)).recipe;
export const writtenOn = (recipe, host = { address: "192.0.2.1", env: {} }) =>
  new HostFiles(recipe).filesOf(host, new Findings());
export const filesOf = async (input, host) =>
  Object.fromEntries(
    writtenOn(await recipeOf(input), host).map(({ path, content }) => [path, Buffer.from(content).toString()]),
  );

export async function problemsOf(input) {
  const error = await resolve(input).catch((thrown) => thrown);
  expect(error).toMatchObject({ kind: "FAILURE_KIND_INPUT" });
  expect(JSON.stringify(error.problems)).not.toContain("s3cret");
  return error.problems;
}
