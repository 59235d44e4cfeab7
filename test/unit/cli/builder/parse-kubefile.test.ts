import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { parseKubefile } from "../../../../cli/builder/kubefile/parse-kubefile.js";
import { SlipwayError } from "../../../../lib/errors.js";
import { seeded } from "../../../support/seeded.js";

function parse(content, dialect = undefined) {
  try {
    return { ...parseKubefile("Kubefile", Buffer.from(content), dialect).kubefile, problems: [] };
  } catch (error) {
    if (!(error instanceof SlipwayError)) throw error;
    return { problems: error.problems };
  }
}

test.each([
  ["copy --chmod=0750 a 'b c' d/ # it's late", { sources: ["a", "b c"], target: "d/", mode: 0o750, unpacks: false }],
  ['ADD ["a b", "c"]', { sources: ["a b"], target: "c", unpacks: true }],
  ["RUN a \\\n# between\n\n  b # kept", { command: "a   b # kept" }],
  ['RUN ["echo", "$a b"]', { command: expect.stringMatching(/echo'? '\$a b'/) }],
  ['ENV A="x \\"y\\"" B=a=b#c', { pairs: Object.entries({ A: 'x "y"', B: "a=b#c" }) }],
  ["ARG A=1,2", { pairs: [["A", "1,2"]] }],
  ["CSI disk local://a https://b.test/c", { kind: "app", name: "disk", sources: ["a", "https://b.test/c"] }],
  ['APPCMDS web ["a, b", "c"]', { name: "web", commands: ["a, b", "c"] }],
  ['LAUNCH ["a", "b"]', { names: ["a", "b"] }],
  ["LAUNCH a b", { names: ["a", "b"] }],
  ['KUBEVERSION ">= 1.30"', { pairs: [["app.alpha.sealer.io/supported-kube-version", ">= 1.30"]] }],
  ["CMD a, b 'c,d' --set e=1,f.g=2", { commands: ["a", "b 'c,d' --set e=1,f.g=2"] }],
  ["CMD [ -e a ] && b", { commands: ["[ -e a ] && b"] }],
])("%j is read", (line, action) => {
  expect(parse(`FROM scratch\n${line}`).instructions[1]).toMatchObject({ ...action, line: 2 });
});

test("the 0.8 dialect is chosen by CMD among the old keywords alone, unless one is given", () => {
  const commands = (lines, dialect) => parse(`FROM a\n${lines}CMD b,c`, dialect).instructions.at(-1).commands.length;
  expect([commands(""), commands("ENV A=1\n"), commands("", "0.9"), commands("ENV A=1\n", "0.8")]).toEqual([
    2, 1, 1, 2,
  ]);
});

test.each([
  ["", 1, /no FROM/],
  ["# top\nCOPY a b", 2, /no FROM comes before/],
  ["FROM a AS b", 1, /one image/],
  ["FROM Capitals", 1, /not an image name/],
  ["FROM a\nFROM b", 2, /FROM already/],
  ["FROM a\nRUN a \\\n b\nCOPPY a b", 4, /not an instruction.*COPY/],
  ["FROM a\nCOPY a", 2, /source and a target/],
  ["FROM a\nCOPY --from=b a b", 2, /not supported/],
  ["FROM a\nCOPY https://b.test/c.git d", 2, /Git/],
  ["FROM a\nAPP b https://b.test/c.git", 2, /Git/],
  ["FROM a\nAPP b c.yaml", 2, /not a source/],
  ["FROM a\nAPP ../b local://c", 2, /not an app name/],
  ["FROM a\nENV A=b hunter2", 2, /word 2 is not/],
  ["FROM a\nENV A='b", 2, /quote/],
  ["FROM a\nKUBEVERSION newest", 2, /constraint/],
  ["FROM a\nCMDS b", 2, /JSON list/],
  ['FROM a\nCMDS ["\\u0000"]', 2, /JSON list/],
  ["FROM a\nCMD ,", 2, /no command/],
  ['FROM a\nCMD ["b", "c",]', 2, /JSON list/],
  ["FROM a\nCMD [“b”]", 2, /JSON list/],
  ['FROM a\nCOPY ["b", "c",]', 2, /JSON list/],
  ["FROM a\nLAUNCH b\nCOPY a b", 3, /must be last/],
  ["FROM a\nCMD b\nLAUNCH c", 3, /cannot be combined with CMD/],
  ["FROM a\nRUN", 2, /nothing follows/],
])("%j is refused at line %i", (text, line, cause) => {
  const found = parse(text).problems.map((each) => [each.line, `${each.message}. ${each.next}`]);
  expect(found).toEqual([[line, expect.stringMatching(cause)]]);
});

const WHOLE = `# café\nFROM base:v1\nENV A="é b"\nCOPY a \\\n  b\nAPP web local://web\nLAUNCH ["web"]\n`;

test.each([
  ["CRLF", WHOLE.replaceAll("\n", "\r\n")],
  ["CR", WHOLE.replaceAll("\n", "\r")],
  ["a byte-order mark", `\uFEFF${WHOLE}`],
  ["UTF-16", Buffer.from(`\uFEFF${WHOLE}`, "utf16le")],
  ["indents and trailing spaces", WHOLE.replaceAll("\n", " \t\n\t")],
  ["no last line end", WHOLE.trimEnd()],
  ["small keywords and no-break spaces", WHOLE.replace(/^([A-Z]+) /gm, (_, word) => `${word.toLowerCase()}\u00a0`)],
])("a file with %s is read alike", (_title, content) => {
  expect(parse(content)).toEqual({ ...parse(WHOLE), problems: [] });
});

test("any edit of a good file is read, or refused with a line of the file, a cause and a next step", () => {
  const { below, pick } = seeded("kubefile");
  const keywords = "FROM COPY ADD RUN ARG ENV LABEL APP APPENV APPCMDS KUBEVERSION CMD CMDS".split(" ");
  const pieces = [..."\"'\\#[],=$ \n\0é", "--", "local://", "__proto__", ...keywords.map((word) => `\n${word} `)];
  const refusals = Array.from({ length: 2_000 }, () => {
    let text = WHOLE;
    for (let edits = 1 + below(3); edits > 0; edits--) {
      const at = 2 + below(text.length);
      text = text.slice(0, at) + pick(pieces) + text.slice(at + below(4));
    }
    const { problems, instructions } = parse(text);
    const isSound = ({ line, message, next }) => line >= 1 && line <= text.split("\n").length && message && next;
    expect(problems.every(isSound), text).toBe(true);
    if (instructions)
      expect(
        instructions.filter(({ kind }) => kind === "from"),
        text,
      ).toHaveLength(1);
    return problems.length > 0;
  });
  expect(new Set(refusals).size).toBe(2);
});

// Other people's files, which are only parsed. See ../clusterfile/samples.test.ts for the folder's index.
const folder = process.env.SLIPWAY_SAMPLES;
const CAUSES = {
  "refuse:unknown instruction": /not an instruction/,
  "refuse:trailing comment on FROM": /FROM.*followed by "#/,
};

test.skipIf(!folder)("each sample Kubefile is read as its index says, or refused with its line and cause", () => {
  const rows = readFileSync(join(folder, "index.tsv"), "utf8").match(/^kubefiles\/.*/gm);
  for (const [file, , verdict, , , image] of rows.map((row) => row.split("\t"))) {
    const { problems, instructions } = parse(readFileSync(join(folder, file)));
    const [{ line, message } = {}] = problems;
    if (verdict === "ok") expect.soft([message, instructions?.[0].image], file).toEqual([undefined, image]);
    else expect.soft([line > 0, message], file).toEqual([true, expect.stringMatching(CAUSES[verdict] ?? /./)]);
  }
});
