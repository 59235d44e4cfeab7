import type { Login } from "../../contracts/generated/slipway/v1/clusterfile.js";
import { canonicalAddress } from "../addresses.js";
import { parsePort } from "../field.js";
import { isHostName } from "../names.js";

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

/** `[user@]host[:port]`, as after `ssh -J`. */
export function parseJump(text: string): Login | undefined {
  const [, user = "", rest = ""] = /^(?:ssh:\/\/)?(?:([^\s:]+)@)?([^\s@]+)$/.exec(text) ?? [];
  const [, written = rest, portText] = /^(\[.*\]|[^:]*):(\d+)$/.exec(rest) ?? [];
  const host = written.replace(/^\[(.*)\]$/, "$1");
  const address = canonicalAddress(host) ?? (isHostName(host) ? host : undefined);
  const port = portText === undefined ? 0 : parsePort(portText);
  return address && port !== undefined ? { ...emptyLogin(), user, address, port } : undefined;
}
