import { existsSync } from "node:fs";
import { join } from "node:path";
import { upstreamHelm } from "../../deploy/base-image/index.js";
import { Findings } from "../../lib/clusterfile/report.js";
import { Downloads } from "../../lib/download/downloads.js";
import { badInput, hasProblem, refused } from "../../lib/errors.js";
import { checkImageName } from "../../lib/images/reference.js";
import { show } from "../../lib/messages.js";
import { findTool } from "../../lib/programs.js";
import type { GlobalFlags } from "../arguments/command.js";
import { readClusterfileBytes, readLocalFile } from "../arguments/local-files.js";
import { parseEnv } from "../arguments/options.js";
import { getImage, pullIfMissing, reportImage, storedSource } from "../images/store.js";
import { addToStore } from "../images/transfer.js";
import { downloadBars } from "../output/byte-bar.js";
import type { Output } from "../output/output.js";
import { problemJson } from "../output/problems.js";
import { type Session, withSession } from "../session/session.js";
import { BuildContext, LOGINS_FILE } from "./build-context.js";
import { buildImage, fromOf } from "./build-image.js";
import { listedImages, listedWithLogins, type Mention } from "./find-images.js";
import { type Dialect, expand, type Kubefile } from "./kubefile/instruction.js";
import { parseKubefile } from "./kubefile/parse-kubefile.js";
import type { StoredBase } from "./platform-build.js";

export interface BuildFlags extends GlobalFlags {
  file?: string;
  tag?: string;
  type?: string;
  platform?: string[];
  buildArg?: string[];
  allowRun?: boolean;
  cache: boolean;
  scan: boolean;
  buildMode?: string;
  base?: string;
  dialect?: Dialect;
  check?: boolean;
  imageList?: string;
  imageListWithAuth?: string;
  ignoredImageList?: string;
  mirror?: string[];
  insecure?: boolean;
}

function requireConsent({ file, instructions }: Kubefile): void {
  const runs = instructions.filter(({ kind }) => kind === "run");
  const message = "RUN would run a command on this machine, with your rights and no sandbox";
  const next = "read it, and give --allow-run if you trust it";
  if (runs.length > 0)
    throw refused(...runs.map(({ line }) => ({ code: "RUN_NOT_ALLOWED", file, line, message, next })));
}

function warnOfUnusedArgs({ file, instructions }: Kubefile, given: Record<string, string>, findings: Findings): void {
  const declared = instructions.flatMap((each) => (each.kind === "arg" ? each.pairs.map(([name]) => name) : []));
  for (const name of Object.keys(given).filter((each) => !declared.includes(each))) {
    const next = `check the --build-arg, or add the line ARG ${name}`;
    findings.warn({ code: "UNUSED_BUILD_ARG", file, message: `no ARG declares ${show(name)}`, next });
  }
}

async function findBase(session: Session, kubefile: Kubefile, flags: BuildFlags): Promise<StoredBase | undefined> {
  const from = fromOf(kubefile);
  const earlier = kubefile.instructions.flatMap((each) =>
    each.kind === "arg" && each.line < from.line ? each.pairs : [],
  );
  const given = Object.entries(parseEnv(flags.buildArg, "--build-arg"));
  const name = expand(from.image, new Map([...earlier, ...given]), "defaults");
  if (name === "scratch") return undefined;
  await pullIfMissing(session, name, flags.insecure, flags.mirror);
  try {
    const image = await getImage(session, name);
    return { image, source: storedSource(session, image) };
  } catch (error) {
    if (!hasProblem(error, "IMAGE_NOT_FOUND")) throw error;
    const next = "create it with `slipway image create`, load or pull it, or name another base";
    throw badInput({
      code: "IMAGE_NOT_FOUND",
      file: kubefile.file,
      line: from.line,
      message: `the base ${name} is not in the image store`,
      next,
    });
  }
}

async function locateHelm(downloads: Downloads, output: Output): Promise<string> {
  const { condaHelm } = await import("../../deploy/lab/index.js");
  return findTool("helm") ?? (await condaHelm(output.note)) ?? upstreamHelm(downloads);
}

const listIn = (file: string | undefined): Mention[] => (file ? listedImages(readLocalFile(file), file) : []);

export async function buildFromFlags(folder: string, flags: BuildFlags, output: Output): Promise<void> {
  const file = flags.file ?? join(folder, "Kubefile");
  const { kubefile, warnings } = parseKubefile(file, await readClusterfileBytes(file), flags.dialect);
  output.problems(warnings, "warning");
  if (flags.check) {
    const { dialect } = kubefile;
    const result = { file, dialect, from: fromOf(kubefile).image, warnings: warnings.map(problemJson) };
    return output.result(result, [
      `${file} is a well-formed Kubefile of sealer ${dialect === "0.8" ? dialect : "0.9 or later"}.`,
    ]);
  }
  const name = flags.tag ?? "";
  checkImageName(name, "give a name such as shop:v1 with -t");
  if (!flags.allowRun) requireConsent(kubefile);
  const buildArgs = parseEnv(flags.buildArg, "--build-arg");
  const loginsFile = flags.imageListWithAuth ?? [join(folder, LOGINS_FILE)].find(existsSync);
  const { images: withLogins = [], logins } =
    (loginsFile && listedWithLogins(readLocalFile(loginsFile), loginsFile)) || {};
  const downloads = new Downloads({
    mirrors: flags.mirror,
    insecure: flags.insecure,
    logins,
    progress: downloadBars(output),
  });
  const context = await BuildContext.open(folder, downloads, loginsFile);
  const listed = [...listIn(flags.imageList), ...withLogins];
  const images = { listed, ignored: listIn(flags.ignoredImageList), scans: flags.scan && flags.buildMode !== "lite" };
  await withSession(output, flags, async (session) => {
    const [base, findings] = [await findBase(session, kubefile, flags), new Findings()];
    warnOfUnusedArgs(kubefile, buildArgs, findings);
    const { architecture } = fromOf(kubefile);
    const source = await buildImage({
      ...{ kubefile, base, context, buildArgs, images, downloads, findings },
      keepsBase: flags.base !== "false",
      architectures: flags.platform ?? (architecture ? [architecture] : (base?.image.architectures ?? ["amd64"])),
      type: flags.type ?? "",
      noCache: !flags.cache,
      helm: () => locateHelm(downloads, output),
      report: output.note,
    });
    output.problems(findings.warnings, "warning");
    reportImage(output, "Built", await addToStore(session, name, source));
  });
}
