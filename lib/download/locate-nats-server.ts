import { join, resolve } from "node:path";
import { badInput } from "../errors.js";
import { findTool, isExecutable, runTool } from "../programs.js";
import { cachedProgram, downloadRelease } from "./cached-program.js";
import { unpackPackages } from "./debian-packages.js";

const PROGRAM = "nats-server";
const RELEASE = "v2.10.27";
const PLATFORM = `${process.platform}-${process.arch}`;

// The checksums are those that upstream pins in its own container image of this release.
const RELEASE_BUILDS: Record<string, { name: string; sha256: string }> = {
  "linux-x64": { name: "linux-amd64", sha256: "0c3f53edaf1acccc41866d49d9c3626c9de8c9138b2fc11bbadfd3a4eb544ef1" },
  "linux-arm64": { name: "linux-arm64", sha256: "47067e41dc27890d9665ddf429ce24f9ed50bddd035dee63b915fcfcb1f8043b" },
};

/**
 * Returns the path of a nats-server: the configured one, one on PATH, or a cached copy that is fetched on first use.
 */
export async function locateNatsServer(configuredPath: string, report: (line: string) => void): Promise<string> {
  if (configuredPath) return checkConfigured(configuredPath);
  const installed = findTool(PROGRAM);
  if (installed) return installed;
  return cachedProgram({
    name: PROGRAM,
    build: { release: RELEASE, platform: PLATFORM },
    file: PROGRAM,
    sources: { "Debian's package": fromDebian, "the upstream release": fromRelease },
    onFetch: (source) => report(`Fetching nats-server from ${source} (once)`),
    failure: {
      code: "NATS_SERVER_NOT_FOUND",
      message: "nats-server is not on PATH and could not be fetched",
      next: "install nats-server 2.10 or newer on PATH, or set SLIPWAY_NATS_SERVER to its path",
    },
  });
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

/** A build may need a newer C library than this machine has. */
async function checkRuns(program: string): Promise<string> {
  await runTool(program, ["--version"]);
  return program;
}

async function fromDebian(scratch: string): Promise<string> {
  await unpackPackages("trixie", [PROGRAM], scratch);
  return checkRuns(join(scratch, PROGRAM, "usr/sbin", PROGRAM));
}

async function fromRelease(scratch: string): Promise<string> {
  const build = RELEASE_BUILDS[PLATFORM];
  if (!build) throw new Error(`no checksum is pinned for ${PLATFORM}`);
  const name = `nats-server-${RELEASE}-${build.name}.tar.gz`;
  const url = `https://github.com/nats-io/nats-server/releases/download/${RELEASE}/${name}`;
  const file = await downloadRelease(url, build.sha256);
  const { extract } = await import("tar");
  await extract({ file, cwd: scratch, strip: 1, strict: true, preserveOwner: false });
  return checkRuns(join(scratch, PROGRAM));
}
