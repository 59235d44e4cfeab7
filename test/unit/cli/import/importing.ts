import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect } from "vitest";
import { parseAllDocuments } from "yaml";
import { importFiles } from "../../../../cli/import/import-files.js";
import { parseClusterfile } from "../../../../lib/clusterfile/parse-clusterfile.js";
import { formatTaint } from "../../../../lib/clusterfile/taints.js";
import { writeFiles } from "../../../support/write-files.js";

/** Imports the first of `files`, or those that `given` names, and reads the result back as `validate --strict` would. */
export function imported(files, { given = Object.keys(files).slice(0, 1), kubernetes } = {}) {
  const folder = writeFiles(mkdtempSync(join(tmpdir(), "slipway-import-")), files);
  try {
    const inputs = given.map((name) => ({ name: join(folder, name), content: readFileSync(join(folder, name)) }));
    const result = importFiles(inputs, kubernetes);
    const { spec, problems, warnings } = parseClusterfile("Clusterfile", Buffer.from(result.clusterfile));
    expect([...problems, ...warnings]).toEqual([]);
    const documents = parseAllDocuments(result.clusterfile, { version: "1.1" }).map((each) => each.toJS());
    const hosts = spec.hosts.map(({ address, roles, hostname, labels, taints, ssh }) => {
      const via = ssh.bastions.map((each) => `${each.user}@${each.address}:${each.port}`);
      const login = [...via, `${ssh.user}@${ssh.address}:${ssh.port}`].join(" > ");
      return { address, roles: roles.join(), hostname, labels, taints: taints.map(formatTaint), login };
    });
    return {
      ...result,
      hosts,
      kinds: Object.fromEntries(documents.map((each) => [each.kind, each])),
      leftOut: result.notCarriedOver.map(({ setting }) => setting),
      warned: result.warnings.map(({ message }) => message).join("\n"),
    };
  } finally {
    rmSync(folder, { recursive: true });
  }
}

/** Returns the one problem for which the files are refused, as `LINE: MESSAGE`. */
export function refusal(files, options) {
  try {
    imported(files, options);
  } catch (error) {
    if (error.kind !== "FAILURE_KIND_INPUT") throw error;
    return error.problems.map(({ line, message }) => `${line}: ${message}`).join("\n");
  }
  return "imported";
}
