import { type Command, InvalidArgumentError, Option } from "commander";
import { APP_INSTALLER, KUBE_INSTALLER } from "../../lib/images/labels.js";
import { checkImageName } from "../../lib/images/reference.js";
import {
  addInsecureOption,
  addMirrorOption,
  aliasOf,
  type GlobalFlags,
  notEmpty,
  repeated,
} from "../arguments/options.js";
import { addToStore, reportImage } from "../images/store.js";
import { downloadBars } from "../output/byte-bar.js";
import type { Output } from "../output/output.js";
import { withSession } from "../session/session.js";
import type { DefineCommand } from "./image-store.js";

interface CreateFlags extends GlobalFlags {
  kubernetes: string;
  tag?: string;
  platform?: string[];
  with?: string[];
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

function addSharedOptions(command: Command, defaultPlatform: string): Command {
  return addInsecureOption(addMirrorOption(command))
    .option("-t, --tag <name>", "the image's name")
    .option("--platform <list>", `amd64, arm64 or both; by default ${defaultPlatform}`, architectures)
    .addOption(aliasOf("platform", "--arch <list>").argParser(architectures));
}

function create(command: Command, output: Output): void {
  command
    .description("make a base image from the makers' releases")
    .requiredOption("--kubernetes <version>", "such as 1.34.3, or 1.37 for its newest patch");
  addSharedOptions(command, "amd64")
    .option("--with <part=version>", "another version of a part, as containerd=2.3.5; may be repeated", repeated)
    .addOption(
      new Option("--from <folder>", "read the downloads from a folder laid out like the sites").conflicts("mirror"),
    );
  command.action(async () => {
    const flags = command.optsWithGlobals<CreateFlags>();
    const { kubernetes: kubernetesVersion, mirror: mirrors, from, insecure } = flags;
    const { createBaseImage } = await import("../../deploy/base-image/index.js");
    const { Downloads } = await import("../../lib/download/downloads.js");
    if (flags.tag !== undefined) checkImageName(flags.tag);
    const downloads = new Downloads({ mirrors, from, insecure, progress: downloadBars(output) });
    const overrides = flags.with?.flatMap((list) => list.split(","));
    const source = await createBaseImage(
      { kubernetesVersion, overrides, architectures: flags.platform ?? ["amd64"] },
      downloads,
    );
    const name = flags.tag ?? `kubernetes:v${source.versions.kubernetes}`;
    await withSession(output, flags, async (session) =>
      reportImage(output, "Created", await addToStore(session, name, source)),
    );
  });
}

function build(command: Command, output: Output): void {
  command
    .description("build an image from a Kubefile, on this machine")
    .argument("[folder]", "where its files are", ".")
    .option("-f, --file <file>", "the Kubefile; by default the folder's", notEmpty);
  addSharedOptions(command, "the base's")
    .addOption(
      new Option("--type <type>", "by default, as its content suggests").choices([KUBE_INSTALLER, APP_INSTALLER]),
    )
    .addOption(new Option("--base <kept>", "false leaves the base's files out").choices(["true", "false"]))
    .option("--build-arg <NAME=VALUE>", "a value for an ARG; may be repeated", repeated)
    .option("--allow-run", "let RUN run its commands on this machine")
    .option("--no-cache", "run each RUN again")
    .option("--no-scan", "do not search manifests and charts for container images")
    .addOption(aliasOf("buildMode", "-m, --build-mode <mode>").choices(["lite", "all"]))
    .option("--image-list <file>", "further container images to embed, one on each line")
    .option("--image-list-with-auth <file>", "the same, as sealer's YAML list with logins")
    .option("--ignored-image-list <file>", "container images not to embed")
    .addOption(new Option("--dialect <version>", "read it as this sealer does").choices(["0.8", "0.9"]))
    .option("--check", "only read the Kubefile, and open no connection");
  command.action(async (folder: string) => {
    const { buildFromFlags } = await import("../builder/build-from-flags.js");
    await buildFromFlags(folder, command.optsWithGlobals(), output);
  });
}

export const MAKE_COMMANDS: Record<string, DefineCommand> = { create, build };
