import { LABELS } from "../../../lib/images/labels.js";
import { parseReference } from "../../../lib/images/reference.js";
import { isConstraint } from "../../../lib/images/version-constraint.js";
import { show } from "../../../lib/messages.js";
import { isAppName, isEnvName } from "../../../lib/names.js";
import { quoteAll } from "../../../lib/shell.js";
import { type Action, type Dialect, InstructionError, jsonList, pairsOf, wordsOf } from "./instruction.js";

export interface Reading {
  dialect: Dialect;
  warn(message: string, next: string): void;
}

type Reader = (text: string, reading: Reading) => Action;

export const isUrl = (source: string): boolean => /^https?:\/\//.test(source);

function from(text: string): Action {
  const [, architecture = "", image = "", rest] =
    /^(?:--platform=(?:linux\/)?(\w+)\S*\s+)?(\S+)\s*(.*)$/s.exec(text) ?? [];
  if (rest) {
    const next = rest.startsWith("#")
      ? "move the comment to a line of its own"
      : "write FROM IMAGE, with no stage name";
    throw new InstructionError(`it takes one image, and is followed by ${show(rest)}`, next);
  }
  if (parseReference(image) || image.includes("$")) return { kind: "from", image, architecture };
  throw new InstructionError(`${show(image)} is not an image name`, "write one such as kubernetes:v1.34.3, or scratch");
}

function refuseGit(sources: string[]): void {
  if (!sources.some((source) => /^git[@:]/.test(source) || (isUrl(source) && /\.git(#.*)?$/.test(source)))) return;
  throw new InstructionError("Git sources are not supported", "clone it into the build's folder, and copy from there");
}

function copy(text: string, { warn }: Reading, unpacks: boolean): Action {
  const [, flags = "", rest = ""] = /^((?:--\S+\s+)*)(.*)$/s.exec(text) ?? [];
  let mode: number | undefined;
  for (const flag of wordsOf(flags)) {
    if (/^--chmod=[0-7]{3,4}$/.test(flag)) mode = Number.parseInt(flag.slice("--chmod=".length), 8);
    else if (flag.startsWith("--chown=")) warn("--chown has no effect: root owns every file on a host", "remove it");
    else
      throw new InstructionError(
        `the flag ${show(flag)} is not supported`,
        "remove it; the only supported flag is --chmod, as in --chmod=755",
      );
  }
  const sources = jsonList(rest) ?? wordsOf(rest);
  const target = sources.pop();
  if (!target || sources.length === 0)
    throw new InstructionError("it needs a source and a target", "write COPY app.yaml manifests/");
  refuseGit(sources);
  return { kind: "copy", sources, target, unpacks, mode };
}

function appName(name: string): string {
  if (isAppName(name)) return name;
  throw new InstructionError(`${show(name)} is not an app name`, "use letters, digits, - and _");
}

function app(text: string, labelPrefix = ""): Action {
  const [name = "", ...sources] = wordsOf(text);
  refuseGit(sources);
  const odd = sources.find((source) => !isUrl(source) && !/^local:\/\/./.test(source));
  if (sources.length === 0 || odd !== undefined) {
    const message = odd === undefined ? "it needs a name and a source" : `${show(odd)} is not a source`;
    throw new InstructionError(message, "write the app's name, then local://PATH or an http:// or https:// address");
  }
  return {
    kind: "app",
    name: appName(name),
    sources: sources.map((source) => source.replace("local://", "")),
    labelPrefix,
  };
}

function commandList(text: string): string[] {
  const commands = jsonList(text);
  if (commands?.length && commands.every((command) => command.trim())) return commands;
  throw new InstructionError("it needs a JSON list of commands", 'write ["first command", "second command"]');
}

/**
 * sealer 0.8 splits CMD at every comma. Slipway keeps a comma that is inside quotes or before NAME=, as part of the
 * command.
 */
function cmd(text: string, { dialect, warn }: Reading): Action {
  if (jsonList(text)) return { kind: "cmd", commands: commandList(text) };
  const bracketed = /^\[([^\s[].*)\]$/s.exec(text)?.[1];
  if (!bracketed && dialect !== "0.8") return { kind: "cmd", commands: [text] };
  const pieces = (bracketed ?? text).match(/(?:"[^"]*"|'[^']*'|\s#.*|,(?=[\w.\\/[\]-]+=)|[^,])+/gs) ?? [];
  const commands = pieces.map((piece) => piece.trim()).filter(Boolean);
  if (commands.length === 0) throw new InstructionError("it has no command", "complete the line, or remove it");
  if (commands.length > 1)
    warn(
      `its commas make it ${commands.length} commands, as in sealer 0.8`,
      "to keep it whole, write it as a JSON list",
    );
  return { kind: "cmd", commands };
}

function launch(text: string): Action {
  const names = text.startsWith("[") ? jsonList(text) : wordsOf(text);
  if (names) return { kind: "launch", names: names.filter(Boolean).map(appName) };
  throw new InstructionError("it needs a list of apps", 'write LAUNCH ["first", "second"]');
}

function kubeVersion(text: string): Action {
  const constraint = wordsOf(text).join(" ");
  if (isConstraint(constraint)) return { kind: "label", pairs: [[LABELS.supportedVersions, constraint]] };
  throw new InstructionError(`${show(text)} is not a version constraint`, "write one such as >= 1.30, < 1.35");
}

function arg(text: string, { dialect }: Reading): Action {
  const words = wordsOf(text).flatMap((word) => (dialect === "0.8" ? word.split(/,(?=\w+=|$)/).filter(Boolean) : word));
  const assignments = words.map((word) => (word.includes("=") ? word : `${word}=`));
  return { kind: "arg", pairs: pairsOf(assignments, isEnvName) };
}

function run(text: string): Action {
  const words = jsonList(text);
  return { kind: "run", command: words ? quoteAll(words) : text };
}

function firstWord(text: string): [name: string, rest: string] {
  const [, name = "", rest = ""] = /^(\S+)\s*(.*)$/s.exec(text) ?? [];
  return [appName(name), rest];
}

export const READERS: ReadonlyMap<string, Reader> = new Map(
  Object.entries<Reader>({
    FROM: from,
    COPY: (text, reading) => copy(text, reading, false),
    ADD: (text, reading) => copy(text, reading, true),
    RUN: run,
    ARG: arg,
    ENV: (text) => ({ kind: "env", pairs: pairsOf(wordsOf(text), isEnvName) }),
    LABEL: (text) => ({ kind: "label", pairs: pairsOf(wordsOf(text), Boolean) }),
    MAINTAINER: (text) => ({ kind: "label", pairs: [["org.opencontainers.image.authors", text]] }),
    APP: (text) => app(text),
    CNI: (text) => app(text, LABELS.cniPrefix),
    CSI: (text) => app(text, LABELS.csiPrefix),
    APPENV: (text) => ({
      kind: "app-env",
      name: firstWord(text)[0],
      pairs: pairsOf(wordsOf(firstWord(text)[1]), isEnvName),
    }),
    APPCMDS: (text) => ({ kind: "app-commands", name: firstWord(text)[0], commands: commandList(firstWord(text)[1]) }),
    KUBEVERSION: kubeVersion,
    LAUNCH: launch,
    CMDS: (text) => ({ kind: "cmds", commands: commandList(text) }),
    CMD: cmd,
  }),
);
