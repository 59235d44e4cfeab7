import { mkdirSync, rmSync, symlinkSync } from "node:fs";
import { copyFile } from "node:fs/promises";
import { join } from "node:path";
import { runMmdebstrap } from "../../deploy/lab/hosts/base-system.js";
import { debianTree } from "../../deploy/lab/image/sources.js";
import { SYSTEM_PATH } from "../../deploy/lab/requirements.js";
import { cached } from "../../lib/cache.js";
import { packagePath } from "../../lib/package-path.js";
import { runTool } from "../../lib/programs.js";
import { buildArchive, commandsIn } from "./packages.js";
import { writeFiles } from "./write-files.js";

const BUILDAH = [
  "buildah",
  "libgpgme11",
  "libassuan0",
  "libgpg-error0",
  "libseccomp2",
  "libdevmapper1.02.1",
  "libudev1",
];
const BASE_PACKAGES = ["ca-certificates"];

/** As the manual's mmdebstrap command, but through this machine's own mirror. */
async function baseTar() {
  const folder = await cached("container-base", ["bookworm", BASE_PACKAGES], async (into) => {
    const root = join(into, "root");
    await runMmdebstrap("bookworm", "minbase", BASE_PACKAGES, root);
    const leftOut = ["dev/*", "etc/resolv.conf", "etc/hostname"].map((path) => `--exclude=./${path}`);
    await runTool("tar", ["-C", root, ...leftOut, "-cf", join(into, "base.tar"), "."]);
    rmSync(root, { recursive: true });
  });
  return join(folder, "base.tar");
}

/**
 * Returns a function that runs a script with Debian's buildah, unpacked in the cache. All that buildah stores stays in
 * `folder`: the script has no network, and mounts of its own where buildah keeps its locks and a cache.
 */
export async function buildahIn(folder) {
  const tree = await debianTree("bookworm", BUILDAH, () => undefined);
  const libraries = ["usr/lib", "lib"].map((path) => join(tree, path, "x86_64-linux-gnu")).join(" ");
  writeFiles(folder, {
    "storage.conf": `[storage]\ndriver = "vfs"\ngraphroot = "${folder}/storage"\nrunroot = "${folder}/run"\n`,
    ".config/containers/policy.json": JSON.stringify({ default: [{ type: "insecureAcceptAnything" }] }),
  });
  const env = {
    ...{ PATH: `${tree}/usr/bin:${SYSTEM_PATH}`, HOME: folder, TMPDIR: folder },
    ...{ CONTAINERS_STORAGE_CONF: join(folder, "storage.conf"), BUILDAH_ISOLATION: "chroot" },
  };
  const isolated = ["--mount", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"];
  // buildah starts itself again with an empty environment, so LD_LIBRARY_PATH would not lead it to its libraries.
  const prepare = `
    for folder in /run /var/lib /var/cache; do mount -t tmpfs none $folder; done
    ldconfig -X -C /run/ld.so.cache ${libraries}
    mount --bind /run/ld.so.cache /etc/ld.so.cache
    ip link set lo up`;
  return (script) => runTool("unshare", [...isolated, "bash", "-ec", `${prepare}\n${script}`], { cwd: folder, env });
}

/** Builds the image `slipway:0.1.0` with the manual's commands, and returns the path of its OCI archive. */
export async function buildContainerImage(folder, buildah) {
  const context = join(folder, "context");
  mkdirSync(context);
  await copyFile(await baseTar(), join(context, "base.tar"));
  await buildArchive(context);
  symlinkSync(packagePath("deploy"), join(folder, "deploy"));
  await buildah(commandsIn("how-to/deployment.md", "Build the container image")[1]);
  return join(folder, "slipway.tar");
}
