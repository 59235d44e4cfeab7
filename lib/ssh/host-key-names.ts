import { parseAddresses } from "../clusterfile/addresses.js";
import { parseJump } from "../clusterfile/ssh/jump.js";
import type { Problem } from "../contracts/types.js";
import { hostPort } from "../network/host-port.js";

/** What host keys are stored under: a host's address, or a bastion's HOST:PORT. */
export function hostKeyNames(texts: string[]): { names: string[]; problems: Problem[] } {
  const jumps = texts.map((text) => ({ text, jump: parseJump(text) }));
  const bastions = jumps.flatMap(({ jump }) => (jump?.port ? hostPort(jump.address, jump.port) : []));
  const { addresses, problems } = parseAddresses(jumps.filter(({ jump }) => !jump?.port).map(({ text }) => text));
  return { names: [...addresses, ...bastions], problems };
}
