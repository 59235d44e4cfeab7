import { mkdirSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { cached } from "../../lib/cache.js";
import { packagePath } from "../../lib/package-path.js";
import { runTool } from "../../lib/programs.js";

/** The command that runs conda-forge's Python with stubs of the shipped .proto files, which it makes in `folder`. */
export async function pythonWithStubs(folder) {
  const prefix = await cached("python-grpc", ["grpcio-tools"], async (into) => {
    const env = { ...process.env, HOME: into, MAMBA_ROOT_PREFIX: join(into, "root") };
    await runTool(
      "micromamba",
      [
        "create",
        "--yes",
        "--override-channels",
        "--channel",
        "conda-forge",
        "--prefix",
        join(into, "env"),
        "grpcio-tools",
      ],
      { env },
    );
  });
  const python = join(prefix, "env/bin/python");
  const files = readdirSync(packagePath("proto/slipway/v1")).map((name) => `slipway/v1/${name}`);
  mkdirSync(folder);
  await runTool(python, [
    "-m",
    "grpc_tools.protoc",
    "-I",
    packagePath("proto"),
    `--python_out=${folder}`,
    `--grpc_python_out=${folder}`,
    ...files,
  ]);
  return ["env", `PYTHONPATH=${folder}`, python];
}
