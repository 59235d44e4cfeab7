import { describe, expect, test } from "vitest";
import { createProgram } from "../../../cli/program.js";
import { SETTINGS_SCHEMA } from "../../../lib/config/settings.js";
import { hasTrait, PHASES } from "../../../lib/contracts/phases.js";
import { parseDuration } from "../../../lib/duration.js";
import { CODE_BLOCK, codeSpansIn, PAGES, proseOf, read, rowsIn, SOURCES, sectionOf } from "./pages.js";

const program = createProgram({});
const subcommandsOf = (command) => command.createHelp().visibleCommands(command);
const descendantsOf = (command) => subcommandsOf(command).flatMap((each) => [each, ...descendantsOf(each)]);
const hasFlag = (command, flag) =>
  flag === "--help" || command.options.some(({ long, short }) => flag === long || flag === short);

/** Follows the words after `slipway` down the tree of commands, and returns the command that they reach. */
function commandOf(words) {
  const descend = (command, word) =>
    command.commands.find((each) => [each.name(), ...each.aliases()].includes(word)) ?? command;
  return words.reduce(descend, program);
}

describe("commands", () => {
  test("the table lists each command that the help shows, and no other", () => {
    const listed = rowsIn(sectionOf("docs/reference/cli.md", "Commands"))
      .flatMap(([commands]) => codeSpansIn(commands))
      .map((usage) => /^slipway( [a-z][a-z-]*)+/.exec(usage)[0]);
    // A group such as `slipway image` has no action of its own. `slipway backup` has both an action and a subcommand.
    const runnable = descendantsOf(program).filter((command) => command._actionHandler);
    expect(listed.sort()).toEqual(runnable.map(({ path }) => path).sort());
  });

  test("every command line in the manual names a real command, with flags that the command has", () => {
    const lines = PAGES.flatMap((page) => [
      ...[...read(page).matchAll(CODE_BLOCK)].flatMap(([, language, text]) => (language === "sh" ? text : [])),
      ...codeSpansIn(proseOf(page)),
    ]);
    // A command's own words end at a comment, a shell operator, or the `--` before another command.
    const usages = lines.flatMap((text) => [
      ...text.matchAll(/(?<=^ *|\$\(|-- |=\S+ )slipway (.*?)(?= -- |[#|>()&]|$)/gm),
    ]);
    const isWrong = (usage) => {
      const words = usage.trim().split(/ +/);
      const command = commandOf(words);
      const isUnknown = command === program && /^[a-z]/.test(words[0]);
      return isUnknown || words.some((word) => /^--?[a-z]/i.test(word) && !hasFlag(command, word.split("=")[0]));
    };
    expect(usages.length).toBeGreaterThan(PAGES.length);
    expect(usages.map(([, usage]) => usage).filter(isWrong)).toEqual([]);
  });
});

test("the table of deadlines gives each phase's default, and whether a cancel stops the phase", () => {
  const listed = rowsIn(sectionOf("docs/reference/phases.md", "Deadlines")).flatMap(([time, stopped, finished]) => [
    ...codeSpansIn(stopped).map((phase) => [phase, parseDuration(time.trim()), true]),
    ...codeSpansIn(finished).map((phase) => [phase, parseDuration(time.trim()), false]),
  ]);
  const defined = Object.entries(PHASES).map(([phase, { deadlineSeconds }]) => [
    phase,
    deadlineSeconds,
    hasTrait(phase, "interruptible"),
  ]);
  expect(listed.sort()).toEqual(defined.sort());
});

test("the table of settings gives each setting's variable, flag and default", () => {
  const listed = rowsIn(read("docs/reference/settings.md")).map((cells) =>
    cells.slice(0, 4).map((cell) => codeSpansIn(cell).join()),
  );
  const flagOf = (name) => commandOf(["serve"]).options.find((option) => option.attributeName() === name)?.long;
  const defined = Object.entries(SETTINGS_SCHEMA).map(([name, setting]) =>
    [name, setting.env, flagOf(name), setting.default].map((value) => String(value ?? "")),
  );
  expect(listed.sort()).toEqual(defined.sort());
});

describe("error codes", () => {
  // Codes reach errors through many functions, so every string in upper snake case counts as one unless it is named here.
  const OTHER_STRINGS = [
    /^(EVENT_TYPE|FAILURE_KIND|ON_FAILURE|OPERATION_STATE|STANDING)_|^NOT_SERVING$/, // Values of protobuf enums.
    /^SLIPWAY_|^(NO_PROXY|NODE_ADDRESS|(SSH|SUDO|REGISTRY)_PASSWORD|SSH_KEY(_PASSPHRASE)?)$/, // Environment variables and streams.
    /^(BLOCK_LITERAL|QUOTE_DOUBLE|ERR_SCRIPT_EXECUTION_TIMEOUT|EAI_AGAIN|CONNECTION_REFUSED)$/, // Names in Node and libraries.
    /^DEFAULT_PATH_FOR_NON_LISTED_NODES$/, // A key in the settings of the add-on local-path.
    /^(BLOB|BLOB_UPLOAD|MANIFEST|MANIFEST_BLOB)_UNKNOWN$|^(DIGEST|MANIFEST|NAME)_INVALID$/, // OCI's registry protocol.
    /^(SIGALRM|EISDIR|METAD_JOB_NEED_RECOVER)$/, // A signal, and errors of the system and of metad.
  ];
  // A row of the table of metad's own errors, which the manual covers by their prefix.
  const METAD_ROW = /\[-\d+\]: \[\s*"(\w+)"/g;
  // Single words are too common in table headings and protocols, so one counts only where it is used as a code.
  const CODE = /"([A-Z][A-Z\d]*(?:_[A-Z\d]+)+)"|(?:code: |refuse\(\s*|const [A-Z_]+ = )"([A-Z]{5,})"/g;

  test("the manual lists each code that the source raises, and no other", () => {
    const source = SOURCES.map(read).join("\n");
    const namesIn = (text) => [...text.matchAll(CODE)].map(([, name, word]) => name ?? word);
    const ofMetad = [...source.matchAll(METAD_ROW)].map(([, name]) => name);
    const isCode = (name) =>
      !OTHER_STRINGS.some((pattern) => pattern.test(name)) &&
      (!ofMetad.includes(name) || source.includes(`code: "${name}"`));
    const listed = rowsIn(read("docs/reference/error-codes.md")).flatMap(([codes]) => codeSpansIn(codes));
    expect(listed.sort()).toEqual([...new Set(namesIn(source))].filter(isCode).sort());
  });
});
