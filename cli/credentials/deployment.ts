import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { FORMAT_VERSION, readable } from "../../lib/contracts/format-version.js";
import { writePrivateJson } from "../../lib/files/write-private.js";
import { hostPort } from "../../lib/network/host-port.js";

export interface Deployment {
  /** The names and addresses by which the control services are reached. The first is the usual one. */
  control: string[];
  nats: string[];
  lifetimeSeconds: number;
}

export const API_PORT = 7420;

const fileIn = (authority: string): string => join(authority, "deployment.json");

export const serverOf = ({ control: [usual = ""] }: Deployment): string => hostPort(usual, API_PORT);

/** What the credentials were last made for. */
export function readDeployment(authority: string): Deployment | undefined {
  const file = fileIn(authority);
  if (!existsSync(file)) return undefined;
  return readable(file, JSON.parse(readFileSync(file, "utf8")) as Deployment & { version: number });
}

export function writeDeployment(authority: string, { control, nats, lifetimeSeconds }: Deployment): void {
  writePrivateJson(fileIn(authority), { version: FORMAT_VERSION, control, nats, lifetimeSeconds });
}
