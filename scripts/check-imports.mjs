// Checks which parts of the source import which. Type-only and dynamic imports count like any other.
// Usage: node scripts/check-imports.mjs [ROOT]
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join, posix } from "node:path";

const SOURCE_FOLDERS = ["cli", "deploy", "lib", "services"];

/** Each part of lib imports only the parts before it. `*.ts` stands for lib's other single files. */
const LIB_ORDER = [
  ...["package-path.ts", "contracts", "*.ts", "secrets", "images", "download", "cluster", "hosts", "clusterfile"],
  ...["config", "bus", "service", "backup", "steps", "grpc", "client"],
];

/** The packages that only one service may use. */
const PACKAGE_OWNERS = { ssh2: "services/host-agent", "@kubernetes/client-node": "services/kube" };

const IMPORT = /(?:^(?:import|export)\b[^;"]*?\bfrom\s*|^import\s*|\bimport\(\s*)"([^"]+)"/gm;

/** Returns each import as `from`, a file, and `to`, a file or a package. Paths are relative to the root. */
function readImports(root) {
  const files = SOURCE_FOLDERS.filter((folder) => existsSync(join(root, folder)))
    .flatMap((folder) => readdirSync(join(root, folder), { recursive: true }).map((path) => `${folder}/${path}`))
    .filter((file) => file.endsWith(".ts"));
  return files.sort().flatMap((from) =>
    [...readFileSync(join(root, from), "utf8").matchAll(IMPORT)].map(([, name]) => {
      const isFile = name.startsWith(".");
      return { from, isFile, to: isFile ? posix.join(posix.dirname(from), name).replace(/\.js$/, ".ts") : name };
    }),
  );
}

/** Returns cli, deploy, lib or one service. */
const areaOf = (file) => /^(services\/)?[^/]+/.exec(file)[0];

function placeInLib(file) {
  const part = file.split("/")[1];
  return LIB_ORDER.indexOf(part.endsWith(".ts") && !LIB_ORDER.includes(part) ? "*.ts" : part);
}

/** Returns the rule that one import breaks, if it breaks any. */
function brokenRule({ from, to, isFile }) {
  const area = areaOf(from);
  if (!isFile) {
    const owner = PACKAGE_OWNERS[/^(@[^/]+\/)?[^/]+/.exec(to)[0]];
    return owner && owner !== area ? `only ${owner} may use this package` : undefined;
  }
  if (area === "lib" && areaOf(to) === "lib") {
    if (placeInLib(from) < 0 || placeInLib(to) < 0) return "add lib's new folder to LIB_ORDER in this script";
    return placeInLib(to) > placeInLib(from) ? `lib's order is ${LIB_ORDER.join(" < ")}` : undefined;
  }
  if ([area, "lib"].includes(areaOf(to))) return undefined;
  if (area !== "cli") return `${area} may import only itself and lib`;
  const isEntryPoint = /^(services|deploy)\/[^/]+\/index\.ts$/.test(to);
  return isEntryPoint ? undefined : "cli may import only lib and the index.ts of a service or of a folder of deploy";
}

/**
 * An import links the two entries of the deepest folder that holds both its ends. A folder stands for everything
 * in it, so this one graph shows cycles at any depth. Folders' names end in a slash.
 */
function linksBetweenSiblings(imports) {
  const links = new Map();
  for (const each of imports.filter(({ from, to, isFile }) => isFile && areaOf(from) === areaOf(to))) {
    const [fromParts, toParts] = [each.from, each.to].map((path) => path.split(/(?<=\/)/));
    const depth = fromParts.findIndex((part, index) => part !== toParts[index]) + 1;
    const [source, target] = [fromParts, toParts].map((parts) => parts.slice(0, depth).join(""));
    links.set(source, (links.get(source) ?? new Map()).set(target, each));
  }
  return links;
}

/** Returns the imports along the shortest cycle through a folder, if there is one. */
function shortestCycle(folder, links) {
  const paths = new Map([[folder, []]]);
  // The loop also visits what it adds to the map, which makes it a breadth-first search.
  for (const [source, path] of paths) {
    for (const [target, example] of links.get(source) ?? []) {
      if (target === folder) return [...path, example];
      if (!paths.has(target)) paths.set(target, [...path, example]);
    }
  }
  return undefined;
}

const describe = ({ from, to }) => `${from} imports ${to}`;

const imports = readImports(process.argv[2] ?? ".");
const links = linksBetweenSiblings(imports);
const faults = [
  ...imports.filter(brokenRule).map((each) => `${describe(each)}: ${brokenRule(each)}`),
  ...[...links.keys()].flatMap((entry) => {
    const cycle = entry.endsWith("/") && shortestCycle(entry, links);
    return cycle ? [`${entry} is part of an import cycle:`, ...cycle.map(describe)].join("\n  ") : [];
  }),
];
for (const fault of faults) console.error(fault);
process.exitCode = faults.length > 0 ? 1 : 0;
