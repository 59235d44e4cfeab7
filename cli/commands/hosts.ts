import type { Command } from "commander";
import { Option } from "commander";
import { targetOf } from "../arguments/local-files.js";
import type { ChangeFlags, FileFlags, SelectionFlags } from "../arguments/options.js";
import {
  addChangeOptions,
  addDeadlineOption,
  addFileOption,
  addSelectionOptions,
  addYesOption,
  notEmpty,
  selectionOf,
  UNRECORDED,
} from "../arguments/options.js";
import type { PolicyFlags } from "../arguments/policy-flags.js";
import { addDrainOptions, policyFrom, waitOfAtLeast } from "../arguments/policy-flags.js";
import { execJson, showExec } from "../output/exec.js";
import type { Output } from "../output/output.js";
import { counted } from "../output/text.js";
import { changeCluster, UNSENT } from "../session/change-cluster.js";
import { withSession } from "../session/session.js";

type HostsFlags = ChangeFlags & FileFlags & SelectionFlags;

const COMMAND = "after --; one word is a line of bash, and several are a program and its arguments";

const choosingHosts = (command: Command): Command => addFileOption(addSelectionOptions(command), UNRECORDED);

export function addHostCommands(program: Command, output: Output): void {
  const exec = program
    .command("exec")
    .description("run a command as root on hosts, all at once")
    .argument("<command...>", COMMAND)
    .option("--timeout <time>", "stop it after this long; by default 10m", waitOfAtLeast(1));
  // It never asks, but scripts pass --yes to whatever might.
  exec.addOption(new Option("-y, --yes").hideHelp());
  choosingHosts(exec).action(async (command: string[]) => {
    const flags = exec.optsWithGlobals<HostsFlags & { timeout?: number }>();
    const request = {
      ...(await targetOf(flags)),
      hosts: selectionOf(flags),
      command,
      timeoutSeconds: flags.timeout ?? 0,
    };
    await withSession(output, flags, async (session) => {
      session.adviceOnLeaving = "the command may still be running on some hosts";
      const hosts: object[] = [];
      let failures = 0;
      for await (const result of session.api.clusters.exec(request)) {
        if (result.exitCode !== 0) failures++;
        hosts.push(output.json ? execJson(result) : {});
        if (!output.json) showExec(output, result);
      }
      output.result({ hosts }, []);
      if (failures === 0) return;
      output.note(`The command failed on ${failures} of ${counted(hosts.length, "host")}.`);
      output.exitCode = 1;
    });
  });

  const copy = program
    .command("copy")
    .description("copy a file, or what is in a folder, to hosts")
    .argument("<source>", "on this machine")
    .argument("<destination>", "an absolute path; with / at its end, a file keeps its name");
  addDeadlineOption(addYesOption(choosingHosts(copy))).action(async (source: string, destination: string) => {
    const flags = copy.optsWithGlobals<HostsFlags>();
    const { describeCopy, uploadFile } = await import("../transfer/upload-file.js");
    const [target, terms] = [await targetOf(flags), await describeCopy(source, destination)];
    await changeCluster(output, flags, async ({ api }) => ({
      copy: {
        ...UNSENT,
        ...target,
        ...terms,
        hosts: selectionOf(flags),
        file: await uploadFile(api, target, source, terms.unpack),
      },
    }));
  });

  const maintain = program
    .command("maintain")
    .description("drain hosts in turn, run a command on them, and wait until they are healthy")
    .argument("[command...]", COMMAND)
    .option("--reboot", "reboot each host after the command")
    .option("--max-unavailable <count>", "workers at once, as 2 or 25%", notEmpty)
    .option("--start-over", "also on the hosts that an unfinished run of this command has done");
  addChangeOptions(addDrainOptions(choosingHosts(maintain))).action(async (command: string[]) => {
    const flags = maintain.optsWithGlobals<HostsFlags & PolicyFlags & { reboot?: boolean; startOver?: boolean }>();
    const { reboot = false, startOver = false } = flags;
    if (command.length === 0 && !reboot) maintain.error("a command is needed after --, or --reboot");
    const terms = { hosts: selectionOf(flags), command, reboot, startOver, policy: policyFrom(flags) };
    await changeCluster(output, flags, { maintain: { ...UNSENT, ...(await targetOf(flags)), ...terms } });
  });
}
