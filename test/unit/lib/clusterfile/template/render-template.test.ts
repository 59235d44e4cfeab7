import fc from "fast-check";
import { expect, test } from "vitest";
import { renderTemplate } from "../../../../../lib/clusterfile/template/render-template.js";
import { TemplateError } from "../../../../../lib/clusterfile/template/values.js";

const env = { A: "a", Empty: "", Word: "false", "etcd-dir": "/e", Password: "s3cret" };

function faultOf(source) {
  try {
    renderTemplate(source, env);
  } catch (error) {
    expect(error).toBeInstanceOf(TemplateError);
    expect(error.message + error.next).not.toContain("s3cret");
    return error;
  }
}

test.each([
  ["x{{.A}}{{ $.A }}}}", "xaa}}"],
  ['{{or .RegistryURL "sea.hub:5000"}} {{or .A .None}} {{and .A .Empty .None}}.', "sea.hub:5000 a ."],
  ['{{ .A | b64enc }} {{b64dec "w6k="}} {{ b64enc (or .Empty `}}`) }}', "YQ== é fX0="],
  ['{{ index . "etcd-dir" }}', "/e"],
  ["{{if .None}}1{{else if .Empty}}2{{else if .Word}}3{{else}}4{{end}}", "3"],
  ['{{eq .A "b" "a"}} {{ne .A "a"}} {{not .None}} {{eq .None "a"}}', "true false true false"],
  ["{{with .A}}{{.}}{{$.Word}}{{end}}{{with .None}}x{{else}}{{.A}}{{end}}", "afalsea"],
  ['{{ $x := .A }}{{ if .A }}{{ $x = "b" }}{{ $x := "c" }}{{ $x }}{{ end }}{{ $x }}', "cb"],
  ["{{ with $x := .A }}{{ $x }}{{ end }}{{ $all := . }}{{ $all.A }}", "aa"],
  ['{{ range $k, $v := . }}{{ if lt $k "F" }}{{ $k }}={{ . }};{{ end }}{{ end }}', "A=a;Empty=;"],
  ["{{ range .None }}x{{ else }}none{{ end }}", "none"],
  ['{{ printf "%s:%d %q %v%%" .A 80 "é\\n\\"" true }}', 'a:80 "é\\n\\"" true%'],
  ['{{ print .A 1 2 "b" }}|{{ println .A 1 }}', "a1 2b|a 1\n"],
  ['{{ len "é" }} {{ slice .Word 1 3 }} {{ ge 2 10 }} {{ urlquery "a b&(é" }}', "2 al false a+b%26%28%C3%A9"],
  ["a \n{{- .A -}}\r\n b {{-3}}", "aab -3"],
  ["a {{- /* }} */ -}} b{{/* c */}}", "ab"],
  ['{{"\\t\\"\\x41\\u00e9\\101"}}', '\t"AéA'],
])("%j gives %j", (source, expected) => {
  expect(renderTemplate(source, env)).toBe(expected);
});

test.each(
  [
    ["\n\n{{ .None }}", 3, "no key None"],
    ["{{ .constructor }}", 1, "no key constructor"],
    ['{{ index . "a-b" }}', 1, "no key a-b"],
    ["{{ index . .Password }}", 1, "no key"],
    ["{{ index . (b64enc .Password) }}", 1, "no key named by"],
    ["{{ with .Password }}{{ index $ . }}{{ end }}", 1, "no key"],
    ["{{ b64dec .Password }}", 1, "base64"],
    ["{{ . }}", 1, "whole env"],
    ["{{ eq .A 1 }}", 1, "different types"],
    ["\n{{ if .A }}\n", 2, "not closed"],
    ["{{ .A", 1, "not closed"],
    ["{{ end }}", 1, "closes nothing"],
    ["{{ if .None }}\n{{ upper .A }}{{ end }}", 2, "upper is not supported"],
    ["{{ range .A }}{{ end }}", 1, "not a list"],
    ["{{ if .A }}{{ $x := 1 }}{{ end }}\n{{ $x }}", 2, "$x is not set"],
    ['\n{{ define "x" }}{{ end }}', 2, "define is not supported"],
    ['{{ printf "%5d" .Password }}', 1, "format"],
    [`${"{{ range $ }}".repeat(20)}${"{{ end }}".repeat(20)}`, 1, "repeats too much"],
    ["{{ .etcd-dir }}", 1, "unsupported syntax"],
    ["{{ if .A }}".repeat(5000), 1, "too deeply"],
  ].map(([source, line, words]) => [words, source, line]),
)("reports %s (%#)", (words, source, line) => {
  expect(faultOf(source)).toMatchObject({ line, message: expect.stringContaining(words) });
});

test("any value arrives unchanged, and is never rendered in its turn", () => {
  const value = fc.oneof(fc.string({ unit: "binary" }), fc.constant("{{ .V }}"));
  const check = (V) => {
    expect(renderTemplate("<{{ .V }}|{{ .V | b64enc | b64dec }}>", { V })).toBe(`<${V}|${V}>`);
  };
  fc.assert(fc.property(value, check), { seed: 1 });
});

test("any template renders, or fails with a line and without a value", () => {
  const words =
    'range $x := = , printf slice len lt if else end with or and not eq index b64dec . $ .A .None .Password .A.B ( ) | " "x" 1 - /* */ \n';
  const action = fc
    .array(fc.constantFrom(...words.split(" ")), { maxLength: 5 })
    .map((parts) => `{{${parts.join(" ")}}}`);
  const check = (actions) => {
    const source = actions.join("\n");
    expect(faultOf(source)?.line ?? 1).toBeLessThanOrEqual(source.split("\n").length);
  };
  fc.assert(fc.property(fc.array(action, { maxLength: 3 }), check), { seed: 1, numRuns: 2000 });
});
