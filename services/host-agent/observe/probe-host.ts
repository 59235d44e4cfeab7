import ipaddr from "ipaddr.js";
import type { NetworkUse, Probe, ProbeRequest } from "../../../lib/contracts/types.js";
import { required } from "../../../lib/errors.js";
import { renderScript } from "../../../lib/hosts/render-script.js";
import { checkExit, type ScriptRunner } from "../../../lib/steps/step.js";

/** A single address gets the full prefix length. Returns undefined for a word that is no address or range. */
function asRange(word: string): string | undefined {
  // A link-local name server has its interface after a percent sign.
  const text = word.replace(/%.*/, "");
  if (ipaddr.IPv4.isValidFourPartDecimal(text)) return `${text}/32`;
  if (ipaddr.IPv6.isValid(text)) return `${text}/128`;
  return ipaddr.IPv4.isValidCIDRFourPartDecimal(text) || ipaddr.IPv6.isValidCIDR(text) ? text : undefined;
}

function parseLine([source, ...words]: string[]): NetworkUse[] {
  const after = (key: string): string => (words.includes(key) ? (words[words.indexOf(key) + 1] ?? "") : "");
  const use = (kind: string, word = "", link = "", gateway = ""): NetworkUse[] => {
    const range = asRange(word);
    return range ? [{ kind, range, link, gateway }] : [];
  };
  if (source === "resolver") return use("resolver", words[0]);
  if (source === "address") return use("address", words[3]?.split("/")[0], words[1]);
  // A local or blackhole route starts with its type instead of a range, and so is skipped.
  if (source !== "route") return [];
  return use(after("proto") === "kernel" ? "network" : "route", words[0], after("dev"), after("via"));
}

/** Parses lines of `ip -o address`, `ip -o route` and name servers. The first word of each line names its source. */
export function parseNetworkUses(output: string): NetworkUse[] {
  return output.split("\n").flatMap((line) => parseLine(line.split(/\s+/)));
}

const SECONDS = 40;
const SECONDS_PER_TARGET = 6;

/** findmnt escapes some bytes: a space, for example, becomes \x20. */
const unescaped = (text: string): string =>
  text.replace(/(\\x[0-9a-f]{2})+/g, (bytes) => Buffer.from(bytes.replaceAll("\\x", ""), "hex").toString());

export async function probeHostOverSsh(run: ScriptRunner, pool: string, request: ProbeRequest): Promise<Probe> {
  const { folders, targets, modules, programs, readsNetwork } = request;
  const host = required(request.host, "a probe's host");
  const text = renderScript("services/host-agent/scripts/probe.sh", {
    folders,
    modules,
    programs,
    reads_network: readsNetwork,
    targets: targets.flatMap(({ address, port }) => [address, String(port)]),
  });
  const deadlineSeconds = SECONDS + SECONDS_PER_TARGET * targets.length;
  const response = await run(pool, { host, script: text, deadlineSeconds, marker: undefined, secrets: [] });
  checkExit(host, { title: "checking the disks, the kernel and the network", text }, response);
  const rows = response.stdout.split("\n").map((line) => line.split(" "));
  const all = (kind: string): string[][] => rows.filter(([first]) => first === kind);
  const names = (kind: string): string[] => all(kind).map(([, name = ""]) => name);
  const [, release = "", hasModules] = all("kernel")[0] ?? [];
  const kernel = {
    release,
    hasModules: hasModules === "true",
    missingModules: names("missing-module"),
    disabledModules: names("disabled-module"),
  };
  return {
    kernel: modules.length > 0 ? kernel : undefined,
    network: readsNetwork ? { uses: parseNetworkUses(response.stdout) } : undefined,
    missingPrograms: names("missing-program"),
    disks: all("disk").map(([, device = "", free, point = "", fileSystem = "", options = ""], index) => ({
      folder: folders[index] ?? "",
      device,
      freeBytes: Number(free),
      mount: { point: unescaped(point), fileSystem, options: options.split(",") },
    })),
    blocked: all("blocked").map(([, address = "", port]) => ({ address, port: Number(port) })),
  };
}
