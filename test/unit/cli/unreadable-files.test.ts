import { mkdirSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterEach, expect, test, vi } from "vitest";
import { withLocalInputs } from "../../../cli/arguments/local-files.js";
import { BuildContext } from "../../../cli/builder/build-context.js";
import { readGrants } from "../../../lib/config/access-file.js";
import { temporaryFolder } from "../../service/cli/slipway-process.js";

// Root may read any file, so these stand in for a lack of permission.
const SPOILERS = {
  "a folder": (path) => mkdirSync(path),
  "a link to itself": (path) => symlinkSync(path, path),
  "a link to nothing": (path) => symlinkSync(`${path}.gone`, path),
};

const withLogin = (ssh) => {
  const spec = { image: "k:1", ssh: { passwd: "x", ...ssh }, hosts: [{ ips: ["192.0.2.1"], roles: ["master"] }] };
  const cluster = { apiVersion: "sealer.io/v2", kind: "Cluster", metadata: { name: "c" }, spec };
  return withLocalInputs("Clusterfile", Buffer.from(JSON.stringify(cluster)));
};
const READERS = {
  ".dockerignore": (folder) => BuildContext.open(folder),
  "access.json": async (folder) => readGrants(join(folder, "access.json")),
  ".ssh/config": () => withLogin({}),
  ".ssh/known_hosts": () => withLogin({ config: "none", hostKeyPolicy: "strict" }),
};

afterEach(() => void vi.unstubAllEnvs());

test.each(Object.keys(READERS).flatMap((file) => Object.keys(SPOILERS).map((how) => [file, how])))(
  "%s may be absent, but is an error when it is %s",
  async (file, how) => {
    const folder = temporaryFolder();
    vi.stubEnv("HOME", folder);
    mkdirSync(join(folder, ".ssh"));
    await READERS[file](folder);
    SPOILERS[how](join(folder, file));
    await expect(READERS[file](folder)).rejects.toMatchObject({
      problems: [{ code: "FILE_UNREADABLE", file: expect.stringContaining(file) }],
    });
  },
);

test("a wildcard of a build does not pass over what it cannot read, unless that is ignored", async () => {
  const folder = temporaryFolder();
  writeFileSync(join(folder, "one.yaml"), "");
  SPOILERS["a link to itself"](join(folder, "two.yaml"));
  const read = async () => (await BuildContext.open(folder)).read("*.yaml");
  await expect(read()).rejects.toThrow("two.yaml");
  writeFileSync(join(folder, ".dockerignore"), "two.yaml\n");
  expect(await read()).toMatchObject([{ name: "one.yaml" }]);
});
