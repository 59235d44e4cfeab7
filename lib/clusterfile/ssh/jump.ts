import type { Login, Problem } from "../../contracts/types.js";
import { isHostName } from "../../names.js";
import { hostPort, splitWrittenPort } from "../../network.js";
import { canonicalAddress, parseAddresses } from "../addresses.js";
import { parsePort } from "../field.js";

export const emptyLogin = (): Login => ({
  user: "",
  port: 0,
  password: "",
  keyPath: "",
  privateKey: "",
  keyPassphrase: "",
  address: "",
  sudoPassword: "",
  bastions: [],
  otherKeys: [],
  strictHostKeys: false,
  knownHosts: "",
  knownHostsPath: "",
  direct: false,
});

export const JUMP_ADVICE = "write a name or an address, as in jump.example.com or ops@192.0.2.9:2222";

/** Parses `[user@]host[:port]`, the argument of `ssh -J`. */
export function parseJump(text: string): Login | undefined {
  const [, user = "", rest = ""] = /^(?:ssh:\/\/)?(?:([^\s:]+)@)?([^\s@]+)$/.exec(text) ?? [];
  const [written, portText] = splitWrittenPort(rest);
  const host = written.replace(/^\[(.*)\]$/, "$1");
  const address = canonicalAddress(host) ?? (isHostName(host) ? host : undefined);
  const port = portText === undefined ? 0 : parsePort(portText);
  return address && port !== undefined ? { ...emptyLogin(), user, address, port } : undefined;
}

/** Returns the names that host keys are stored under: a host's address, or a bastion's HOST:PORT. */
export function hostKeyNames(texts: string[]): { names: string[]; problems: Problem[] } {
  const jumps = texts.map((text) => ({ text, jump: parseJump(text) }));
  const bastions = jumps.flatMap(({ jump }) => (jump?.port ? hostPort(jump.address, jump.port) : []));
  const { addresses, problems } = parseAddresses(jumps.filter(({ jump }) => !jump?.port).map(({ text }) => text));
  return { names: [...addresses, ...bastions], problems };
}
