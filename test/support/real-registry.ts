import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import { hashSync } from "bcryptjs";
import { onTestFinished } from "vitest";
import { cached } from "../../lib/cache.js";
import { unpackPackages } from "../../lib/download/debian-packages.js";

const SKOPEO = ["skopeo", "libgpgme11", "libassuan0", "libgpg-error0", "libdevmapper1.02.1"];

export const imageTools = () =>
  cached("test-image-tools", SKOPEO, (into) => unpackPackages("bookworm", [...SKOPEO, "docker-registry"], into));

/** The command that runs Debian's skopeo. */
export async function skopeoCommand() {
  const tools = await imageTools();
  const folders = SKOPEO.flatMap((name) => ["lib", "usr/lib"].map((lib) => join(tools, name, lib, "x86_64-linux-gnu")));
  return ["env", `LD_LIBRARY_PATH=${folders.join(":")}`, join(tools, "skopeo/usr/bin/skopeo"), "--insecure-policy"];
}

export async function skopeo(...args) {
  const [program, ...command] = await skopeoCommand();
  return (await promisify(execFile)(program, [...command, ...args])).stdout;
}

/** Debian's Docker Distribution on loopback, until the test ends. `auth` is a login, or that section of its settings. */
export async function realRegistry(auth = {}, http = {}) {
  const folder = mkdtempSync(join(tmpdir(), "slipway-registry-"));
  const htpasswd = { realm: "test", path: join(folder, "htpasswd") };
  if (auth.username) writeFileSync(htpasswd.path, `${auth.username}:${hashSync(auth.password, 4)}\n`);
  const settings = {
    version: "0.1",
    storage: { filesystem: { rootdirectory: folder } },
    http: { addr: "127.0.0.1:0", ...http },
    ...(Object.keys(auth).length > 0 && { auth: auth.username ? { htpasswd } : auth }),
  };
  writeFileSync(join(folder, "config.yml"), JSON.stringify(settings));
  const program = join(await imageTools(), "docker-registry/usr/bin/docker-registry");
  const child = spawn(program, ["serve", join(folder, "config.yml")]);
  const ended = once(child, "close");
  onTestFinished(async () => {
    child.kill();
    await ended;
    rmSync(folder, { recursive: true });
  });
  let log = "";
  const address = await new Promise((resolve, reject) => {
    void ended.then(() => reject(new Error(log)));
    for (const stream of [child.stdout, child.stderr]) {
      stream.on("data", (text) => {
        log += text;
        const [, found] = /listening on (127.0.0.1:\d+)/.exec(log) ?? [];
        if (found) resolve(found);
      });
    }
  });
  return { address, folder, log: () => log };
}
