import { mkdir, rename, rm } from "node:fs/promises";
import { join, resolve } from "node:path";
import { cached } from "../cache.js";
import { badInput, failed, messageOf } from "../errors.js";
import { findTool, isExecutable, runTool } from "../programs.js";
import { unpackPackages } from "./debian-packages.js";

const PROGRAM = "nats-server";
const RELEASE = "v2.10.27";
const PLATFORM = `${process.platform}-${process.arch}`;

// The checksums are those that the makers pin in their own container image of this release.
const RELEASE_BUILDS: Record<string, { name: string; sha256: string }> = {
  "linux-x64": { name: "linux-amd64", sha256: "0c3f53edaf1acccc41866d49d9c3626c9de8c9138b2fc11bbadfd3a4eb544ef1" },
  "linux-arm64": { name: "linux-arm64", sha256: "47067e41dc27890d9665ddf429ce24f9ed50bddd035dee63b915fcfcb1f8043b" },
};

/** The path of a nats-server: the configured one, one on PATH, or a cached copy that is fetched on first use. */
export async function locateNatsServer(configuredPath: string, report: (line: string) => void): Promise<string> {
  if (configuredPath) return checkConfigured(configuredPath);
  const installed = findTool(PROGRAM);
  if (installed) return installed;
  const inputs = { release: RELEASE, platform: PLATFORM };
  return join(await cached(PROGRAM, inputs, (folder) => fetchInto(folder, report)), PROGRAM);
}

function checkConfigured(configuredPath: string): string {
  const path = configuredPath.includes("/") ? resolve(configuredPath) : findTool(configuredPath);
  if (path && isExecutable(path)) return path;
  throw badInput({
    code: "NATS_SERVER_NOT_FOUND",
    message: `the configured nats-server, ${configuredPath}, is not an executable file`,
    next: "correct SLIPWAY_NATS_SERVER, or unset it to let Slipway find one",
  });
}

async function fetchInto(folder: string, report: (line: string) => void): Promise<void> {
  const reasons: string[] = [];
  const sources = { "Debian's package": fromDebian, "its makers' release": fromRelease };
  for (const [source, fetchProgram] of Object.entries(sources)) {
    report(`Fetching nats-server from ${source} (once)`);
    const scratch = join(folder, "scratch");
    try {
      const program = await fetchProgram(scratch);
      // Debian's build may need a newer C library than this machine has.
      await runTool(program, ["--version"]);
      return await rename(program, join(folder, PROGRAM));
    } catch (error) {
      reasons.push(`${source}: ${messageOf(error)}`);
    } finally {
      await rm(scratch, { recursive: true, force: true });
    }
  }
  throw failed({
    code: "NATS_SERVER_NOT_FOUND",
    message: "nats-server is not on PATH and could not be fetched",
    output: reasons.join("\n"),
    next: "install nats-server 2.10 or newer on PATH, or set SLIPWAY_NATS_SERVER to its path",
  });
}

async function fromDebian(scratch: string): Promise<string> {
  await unpackPackages("trixie", [PROGRAM], scratch);
  return join(scratch, PROGRAM, "usr/sbin", PROGRAM);
}

function fromRelease(scratch: string): Promise<string> {
  const build = RELEASE_BUILDS[PLATFORM];
  if (!build) throw new Error(`no checksum is pinned for ${PLATFORM}`);
  const file = `nats-server-${RELEASE}-${build.name}.tar.gz`;
  const url = `https://github.com/nats-io/nats-server/releases/download/${RELEASE}/${file}`;
  return unpackRelease({ url, sha256: build.sha256 }, scratch);
}

/** Gives the path of the program inside a release archive, which holds one top folder. */
async function unpackRelease(release: { url: string; sha256: string }, folder: string): Promise<string> {
  const [{ Downloads }, { extract }] = await Promise.all([import("./downloads.js"), import("tar")]);
  const { file } = await new Downloads().pinnedFile(release);
  await mkdir(folder, { recursive: true });
  await extract({ file, cwd: folder, strip: 1, strict: true, preserveOwner: false });
  return join(folder, PROGRAM);
}
