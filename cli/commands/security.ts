import type { CheckSecurityResponse, ControlFinding, ControlResult } from "../../lib/contracts/types.js";
import type { CliCommand } from "../arguments/command.js";
import { targetOf } from "../arguments/local-files.js";
import { type FileFlags, targetFileOption } from "../arguments/options.js";
import type { Output } from "../output/output.js";
import { counted, type Line, type Style } from "../output/text.js";
import { withSession } from "../session/session.js";

const SOMETHING_TO_SEE = 4;
const HOSTS_NAMED = 5;
const STATES = ["pass", "fail", "unknown", "manual", "not-applicable"];
const STYLES: Record<string, Style> = { pass: "green", fail: "red", unknown: "yellow" };

/** Returns the command `security`, which is created by whichever of its subcommands is added first. */
export function securityGroup(program: CliCommand): CliCommand {
  const group = program.commands.find((command) => command.name() === "security") as CliCommand | undefined;
  return group ?? program.command("security").description("check a cluster's security, and rotate its encryption key");
}

const isOpen = ({ state }: ControlResult): boolean => state === "fail" || state === "unknown";

/** A cluster without a profile is held to `hardened`. */
function unmetControls({ profile, controls }: CheckSecurityResponse): ControlResult[] {
  const promised = profile === "restricted" ? ["hardened", "restricted"] : ["hardened"];
  return controls.filter((control) => isOpen(control) && promised.includes(control.profile));
}

function describeFinding({ detail, hosts }: ControlFinding): string {
  const more = hosts.length > HOSTS_NAMED ? ` and ${hosts.length - HOSTS_NAMED} more` : "";
  return hosts.length > 0 ? `${hosts.slice(0, HOSTS_NAMED).join(", ")}${more}: ${detail}` : detail;
}

function renderControl(control: ControlResult, unmet: ControlResult[]): Line[] {
  const { id, title, state, profile, note, findings } = control;
  const advice = note || (profile && !unmet.includes(control) ? `The profile ${profile} meets this control.` : "");
  const details = [...findings.map(describeFinding), ...(state === "fail" && advice ? [advice] : [])];
  return [
    { text: `${id.padEnd(8)}${state.padEnd(16)}${title}`, style: STYLES[state] },
    ...details.map((detail) => `${" ".repeat(26)}${detail}`),
  ];
}

export function renderSecurity(report: CheckSecurityResponse, showsAll: boolean): Line[] {
  const { name, benchmark, profile, controls } = report;
  const unmet = unmetControls(report);
  const shown = controls.filter((control) => showsAll || isOpen(control) || control.findings.length > 0);
  const counts = STATES.map((state) => `${controls.filter((control) => control.state === state).length} ${state}`);
  const held = profile === "none" ? "hardened" : profile;
  const ids = unmet.map(({ id }) => id).join(", ");
  return [
    `Cluster ${name} has the profile ${profile}. The numbers are those of the ${benchmark}.`,
    "",
    ...shown.flatMap((control) => renderControl(control, unmet)),
    "",
    `${counted(controls.length, "control")}: ${counts.join(", ")}.${showsAll ? "" : " --all lists them all."}`,
    unmet.length > 0
      ? `Of the controls that the profile ${held} meets, these fail or could not be read: ${ids}.`
      : `No control that the profile ${held} meets has failed.`,
    ...(profile === "none"
      ? ["To harden the cluster, set spec.security.profile to hardened, and apply the file."]
      : []),
  ];
}

export function addSecurityCheckCommand(program: CliCommand, output: Output): void {
  securityGroup(program)
    .command("check")
    .description("report the live cluster against the controls of the CIS Kubernetes Benchmark")
    .with(targetFileOption)
    .option("--all", "also list the controls that pass, and those that only a person can judge")
    .option("--check", "exit with status 4 if a control of the cluster's profile fails or cannot be read")
    .example("--all")
    .run(async (flags: FileFlags & { all?: boolean; check?: boolean }) => {
      const target = await targetOf(flags);
      await withSession(output, flags, async ({ api }) => {
        const report = await api.clusters.checkSecurity(target);
        const unmet = unmetControls(report).map(({ id }) => id);
        output.result({ ...report, unmet }, renderSecurity(report, flags.all ?? false));
        if (flags.check && unmet.length > 0) output.exitCode = SOMETHING_TO_SEE;
      });
    });
}
