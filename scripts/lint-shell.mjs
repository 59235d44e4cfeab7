// Runs shellcheck on every shell script. A host script is only a fragment of what runs on the host, so it is checked
// together with the variables that it gets there, which host-script-inputs.txt lists.
import { execFileSync, spawnSync } from "node:child_process";
import { existsSync, readFileSync } from "node:fs";
import { basename } from "node:path";
import { INPUTS_FILE, readScriptInputs } from "./host-script-inputs.mjs";

// The scripts of every cluster image source their functions from here.
const IMAGE_ROOTFS = "deploy/base-image/rootfs";

const textOf = (path) => readFileSync(path, "utf8");
const listing = execFileSync("git", ["ls-files", "-z", "--cached", "--others", "--exclude-standard"]);
const files = String(listing).split("\0").filter(existsSync);
const isScript = (path) => path.endsWith(".sh") || /^#!.*\b(ba)?sh\b/.test(textOf(path));
const isServiceCode = (path) => /^(lib|services)\//.test(path);
const scripts = files.filter(isScript);
const hostScripts = new Map(scripts.filter(isServiceCode).map((path) => [basename(path), path]));
const typeScript = files
  .filter((path) => isServiceCode(path) && path.endsWith(".ts"))
  .map(textOf)
  .join("");
const inputs = readScriptInputs();
const findings = new Set();

/** Checks `text` if it is given, and otherwise the file itself. */
function shellcheck(path, options, text) {
  const argv = ["--format=gcc", ...options, text === undefined ? path : "-"];
  const { error, status, stdout, stderr } = spawnSync("shellcheck", argv, { input: text, encoding: "utf8" });
  if (error || status > 1) throw error ?? new Error(`shellcheck failed on ${path}: ${stderr}`);
  for (const line of stdout.split("\n").filter(Boolean)) findings.add(line.replace(/^-:/, `${path}:`));
}

/** Returns the variables that a host script assigns and never declares as local, which later scripts can read. */
function globalsOf(name) {
  const code = textOf(hostScripts.get(name)).replace(/^\s*#.*/gm, "");
  const wordsOf = (pattern) => [...code.matchAll(pattern)].flatMap(([, words]) => words.match(/(?<!\S)\w+/g));
  const locals = wordsOf(/\blocal (.*)/g);
  const assigned = [...wordsOf(/(?<!\S)(\w+)=/g), ...wordsOf(/\b(?:declare -A|read -r) ([\w ]+)/g)];
  return assigned.filter((variable) => /^[a-z]/.test(variable) && !locals.includes(variable));
}

const EMPTY = { variables: [], scripts: [], exclusions: [] };
const inputsOf = (name) => inputs.get(name) ?? EMPTY;
const scriptsBefore = (name) => [...inputsOf("*").scripts, ...inputsOf(name).scripts].filter((each) => each !== name);

/** Returns those of the script's globals that a later script reads, and that therefore do not count as unused. */
function outputsOf(name) {
  const readers = [...hostScripts].filter(([other]) => scriptsBefore(other).includes(name));
  const code = readers.map(([, path]) => textOf(path)).join("");
  return globalsOf(name).filter((variable) => new RegExp(`\\$\\{?[!#]?${variable}\\b`).test(code));
}

function checkHostScript(name, path) {
  const { variables, exclusions } = inputsOf(name);
  const given = [...variables.map((each) => each.replace("?", "")), ...scriptsBefore(name).flatMap(globalsOf)];
  // shellcheck looks for assignments and for `set -e` anywhere in a file. At its end, they shift no line number.
  const text = `${textOf(path)}
# shellcheck disable=SC2034,SC2178,SC2317
{ set -e; ${given.map((each) => `${each}=;`).join(" ")} export ${outputsOf(name).join(" ")}; }\n`;
  const options = ["--shell=bash", "--enable=check-unassigned-uppercase"];
  shellcheck(path, [...options, ...exclusions.map((code) => `--exclude=${code}`)], text);
  // One `[ -n "$x" ]` or `${x:-}` makes shellcheck accept every use of an unset x, though `set -u` does not.
  const unguarded = text.replace(/(?<=(?:\[|&&|\|\||!) )-[nz] /g, "-e ").replace(/\$\{\w+(?=:[-+])/g, "${1");
  shellcheck(path, [...options, "--include=SC2153,SC2154", "--extended-analysis=false"], unguarded);
}

function checkInputsFile() {
  if (hostScripts.size < scripts.filter(isServiceCode).length) findings.add("Two host scripts have the same name.");
  for (const [name, { variables, scripts: others }] of inputs) {
    for (const script of [name, ...others].filter((each) => each !== "*" && !hostScripts.has(each)))
      findings.add(`${INPUTS_FILE}: there is no host script named ${script}.`);
    for (const variable of variables.map((each) => each.replace("?", "")))
      if (!new RegExp(`[{,\\s]${variable}(:|,| })`).test(typeScript))
        findings.add(`${INPUTS_FILE}: no TypeScript code passes the variable ${variable} of ${name}.`);
  }
}

checkInputsFile();
if (findings.size === 0) for (const [name, path] of hostScripts) checkHostScript(name, path);
for (const path of scripts.filter((each) => !isServiceCode(each))) {
  const shell = textOf(path).startsWith("#!") ? [] : ["--shell=bash"];
  shellcheck(path, [...shell, "--external-sources", `--source-path=SCRIPTDIR:${IMAGE_ROOTFS}:${IMAGE_ROOTFS}/scripts`]);
}
for (const finding of findings) console.error(finding);
console.log(`Checked ${scripts.length} shell scripts: ${findings.size} findings.`);
process.exitCode = findings.size === 0 ? 0 : 1;
