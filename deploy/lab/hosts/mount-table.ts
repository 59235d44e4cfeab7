import { readFileSync } from "node:fs";

export interface Mount {
  /** The folder of the file system that shows at `target`. */
  root: string;
  target: string;
  type: string;
  options: string[];
}

const decode = (field: string): string =>
  field.replace(/\\([0-7]{3})/g, (_, octal: string) => String.fromCharCode(Number.parseInt(octal, 8)));

export function readMounts(): Mount[] {
  const lines = readFileSync("/proc/self/mountinfo", "utf8").trimEnd().split("\n");
  return lines.map((line) => {
    const [place = "", source = ""] = line.split(" - ");
    const [, , , root = "", target = ""] = place.split(" ");
    const [type = "", , options = ""] = source.split(" ");
    return { root: decode(root), target: decode(target), type, options: options.split(",") };
  });
}
