import type { Command } from "commander";
import type { Problem } from "../../lib/contracts/types.js";
import { targetOf } from "../arguments/local-files.js";
import type { LoginFlags } from "../arguments/login-flags.js";
import { addCredentialOptions } from "../arguments/login-flags.js";
import type { FileFlags, GlobalFlags, SelectionFlags } from "../arguments/options.js";
import { addFileOption, addSelectionOptions, notEmpty, selectionOf, UNRECORDED } from "../arguments/options.js";
import type { Output } from "../output/output.js";
import { problemJson } from "../output/problems.js";
import { checkDestination, replaceFile } from "../output/replace-file.js";
import { counted, formatBytes } from "../output/text.js";
import { withSession } from "../session/session.js";

export function addHandoverCommands(program: Command, output: Output): void {
  const exporting = program
    .command("clusterfile")
    .description("print a cluster's Clusterfile as it stands, without secrets");
  addFileOption(exporting, UNRECORDED).action(async () => {
    const flags = exporting.optsWithGlobals<FileFlags>();
    const target = await targetOf(flags);
    await withSession(output, flags, async ({ api }) => {
      const exported = await api.clusters.getClusterfile(target);
      if (output.json) output.result(exported, []);
      else output.verbatim(exported.clusterfile);
    });
  });

  const login = program
    .command("set-login")
    .description("replace the SSH login on record, also for a stopped operation");
  addSelectionOptions(addCredentialOptions(login)).action(async () => {
    const flags = login.optsWithGlobals<GlobalFlags & LoginFlags & SelectionFlags>();
    const { loginFromFlags } = await import("../arguments/hosts-from-flags.js");
    const { ssh } = loginFromFlags({ ...flags, sshConfig: "none" }, []);
    await withSession(output, flags, async ({ api }) => {
      const { addresses, warnings } = await api.clusters.setLogin({
        cluster: flags.cluster ?? "",
        hosts: selectionOf(flags),
        ssh,
      });
      output.problems(warnings, "warning");
      output.result({ addresses, warnings: warnings.map(problemJson) }, [
        `Replaced the login of ${counted(addresses.length, "host")}.`,
      ]);
    });
  });

  const bundle = program
    .command("support-bundle")
    .description("collect facts, logs and recent operations, without secrets")
    .requiredOption("--to <file>", "the .tar.gz file to write", notEmpty);
  addFileOption(addSelectionOptions(bundle), UNRECORDED).action(async () => {
    const flags = bundle.optsWithGlobals<FileFlags & SelectionFlags & { to: string }>();
    const request = { ...(await targetOf(flags)), hosts: selectionOf(flags) };
    await checkDestination(flags.to);
    await withSession(output, flags, async ({ api }) => {
      const gaps: Problem[] = [];
      async function* chunks(): AsyncGenerator<Uint8Array> {
        for await (const piece of api.clusters.getSupportBundle(request)) {
          gaps.push(...piece.gaps);
          yield piece.chunk;
        }
      }
      const sizeBytes = await replaceFile(flags.to, chunks(), { mode: 0o600 });
      output.problems(gaps, "warning");
      output.result({ file: flags.to, sizeBytes, gaps: gaps.map(problemJson) }, [
        `Saved ${flags.to} (${formatBytes(sizeBytes)}). Look it over before you send it: logs may hold secrets that Slipway cannot tell.`,
      ]);
    });
  });
}
