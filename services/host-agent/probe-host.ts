import { required } from "../../lib/contracts/format-version.js";
import type { Probe, ProbeRequest } from "../../lib/contracts/types.js";
import { renderScript } from "../../lib/host-script/render-script.js";
import { checkExit } from "../../lib/steps/script-outcome.js";
import type { ScriptRunner } from "../../lib/steps/step.js";

const SECONDS = 40;
const SECONDS_PER_TARGET = 6;

export async function probeHostOverSsh(run: ScriptRunner, pool: string, request: ProbeRequest): Promise<Probe> {
  const { folders, targets } = request;
  const host = required(request.host, "a probe's host");
  const text = renderScript("services/host-agent/scripts/probe.sh", {
    folders,
    targets: targets.flatMap(({ address, port }) => [address, String(port)]),
  });
  const deadlineSeconds = SECONDS + SECONDS_PER_TARGET * targets.length;
  const response = await run(pool, { host, script: text, deadlineSeconds, marker: undefined, secrets: [] });
  checkExit(host, { title: "checking the disks and the network", text }, response);
  const rows = response.stdout.split("\n").map((line) => line.split(" "));
  const all = (kind: string): string[][] => rows.filter(([first]) => first === kind);
  return {
    disks: all("disk").map(([, device = "", free], index) => ({
      folder: folders[index] ?? "",
      device,
      freeBytes: Number(free),
    })),
    blocked: all("blocked").map(([, address = "", port]) => ({ address, port: Number(port) })),
  };
}
