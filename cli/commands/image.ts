import { InvalidArgumentError, Option } from "commander";
import { APP_INSTALLER, KUBE_INSTALLER } from "../../lib/images/labels.js";
import { checkImageName } from "../../lib/images/reference.js";
import {
  aliasOf,
  type CliCommand,
  type GlobalFlags,
  notEmpty,
  type OptionGroup,
  repeated,
  splitAtCommas,
} from "../arguments/command.js";
import { insecureOption, mirrorOption } from "../arguments/options.js";
import type { BuildFlags } from "../builder/build-from-flags.js";
import { reportImage } from "../images/store.js";
import { downloadBars } from "../output/byte-bar.js";
import type { Output } from "../output/output.js";
import { withSession } from "../session/session.js";
import { REGISTRY_COMMANDS } from "./image-registry.js";
import { addSigningCommands } from "./image-signing.js";
import { STORE_COMMANDS } from "./image-store.js";

interface CreateFlags extends GlobalFlags {
  kubernetes: string;
  tag?: string;
  platform?: string[];
  with?: string[];
  addons?: string[];
  mirror?: string[];
  from?: string;
  insecure?: boolean;
}

function architectures(text: string, earlier: string[] = []): string[] {
  const names = text
    .split(",")
    .map((platform) => /^(?:linux\/)?(amd64|arm64)(?:\/v8)?$/.exec(platform.trim())?.[1] ?? "");
  if (names.every(Boolean)) return [...new Set([...earlier, ...names])];
  throw new InvalidArgumentError("It must be amd64, arm64, or both with a comma between them.");
}

const outputImageOptions =
  (defaultPlatform: string): OptionGroup =>
  (command) =>
    command
      .with(mirrorOption, insecureOption)
      .option("-t, --tag <name>", "the name of the new image")
      .option("--platform <list>", `amd64, arm64, or both as amd64,arm64 (default: ${defaultPlatform})`, architectures)
      .addOption(aliasOf("platform", "--arch <list>").argParser(architectures));

function create(command: CliCommand, output: Output): void {
  command
    .description("create a cluster image from the upstream releases of Kubernetes and its components")
    .requiredOption("--kubernetes <version>", "the Kubernetes version, such as 1.34.3, or 1.37 for its newest patch")
    .with(outputImageOptions("amd64"))
    .option(
      "--with <part=version>",
      "use another version of a component, such as containerd=2.3.4; may be repeated",
      repeated,
    )
    .option(
      "--addons <names>",
      "add calico or cilium in place of Flannel, metrics-server, local-path, metallb or traefik; NAME=VERSION chooses a version",
      repeated,
    )
    .addOption(
      new Option("--from <folder>", "download nothing, and read each file from FOLDER/SITE/PATH").conflicts("mirror"),
    )
    .example("--kubernetes 1.34.3")
    .run(async (flags: CreateFlags) => {
      const { kubernetes: kubernetesVersion, mirror: mirrors, from, insecure } = flags;
      const { createBaseImage } = await import("../../deploy/base-image/index.js");
      const { Downloads } = await import("../../lib/download/downloads.js");
      const { addToStore } = await import("../images/transfer.js");
      if (flags.tag !== undefined) checkImageName(flags.tag);
      const downloads = new Downloads({ mirrors, from, insecure, progress: downloadBars(output) });
      const [overrides, architectures] = [splitAtCommas(flags.with), flags.platform ?? ["amd64"]];
      const addons = splitAtCommas(flags.addons);
      const source = await createBaseImage({ kubernetesVersion, overrides, addons, architectures }, downloads);
      const name = flags.tag ?? `kubernetes:v${source.versions.kubernetes}`;
      await withSession(output, flags, async (session) =>
        reportImage(output, "Created", await addToStore(session, name, source)),
      );
    });
}

function build(command: CliCommand, output: Output): void {
  command
    .description("build a cluster image or an app image from a Kubefile, which is like a Dockerfile")
    .argument("[folder]", "the build context: the folder that files are copied from", ".")
    .option("-f, --file <file>", "the Kubefile (default: FOLDER/Kubefile)", notEmpty)
    .with(outputImageOptions("those of the base image"))
    .addOption(
      new Option(
        "--type <type>",
        "whether it installs Kubernetes or only apps; inferred from its content if omitted",
      ).choices([KUBE_INSTALLER, APP_INSTALLER]),
    )
    .addOption(new Option("--base <kept>", "whether to include the base image's files").choices(["true", "false"]))
    .option("--build-arg <NAME=VALUE>", "set an ARG of the Kubefile; may be repeated", repeated)
    .option("--allow-run", "allow RUN instructions, which run on this machine without a sandbox")
    .option("--no-cache", "run every RUN instruction again instead of using its cached result")
    .option("--no-scan", "do not search manifests and charts for container images to embed")
    .addOption(aliasOf("buildMode", "-m, --build-mode <mode>").choices(["lite", "all"]))
    .option("--image-list <file>", "a list of more container images to embed, one on each line")
    .option(
      "--image-list-with-auth <file>",
      "a YAML list of registries, each with a login and container images to embed",
    )
    .option("--ignored-image-list <file>", "a list of container images not to embed")
    .addOption(
      new Option("--dialect <version>", "read the Kubefile as this version of the sealer tool does").choices([
        "0.8",
        "0.9",
      ]),
    )
    .option("--check", "only check the Kubefile's syntax, without connecting to anything")
    .example("-f Kubefile -t shop:v1 .")
    .run(async (flags: BuildFlags, folder: string) => {
      const { buildFromFlags } = await import("../builder/build-from-flags.js");
      await buildFromFlags(folder, flags, output);
    });
}

/** sealer has these commands at the top level, and two of them under other names. */
const SEALER_NAMES: Record<string, string> = { ls: "images", rm: "rmi" };

export function addImageCommands(program: CliCommand, output: Output): void {
  const group = program.command("image").description("create, build, store and transfer cluster images and app images");
  for (const [name, define] of Object.entries({ create, build, ...STORE_COMMANDS, ...REGISTRY_COMMANDS })) {
    define(group.command(name), output);
    if (name !== "create") define(program.command(SEALER_NAMES[name] ?? name, { hidden: true }), output);
  }
  addSigningCommands(group, output);
  group.commands.find((command) => command.name() === "ls")?.alias("list");
}
