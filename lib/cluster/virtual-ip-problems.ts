// What the end of an operation and `status` both say of a virtual IP that has not exactly one holder.
import type { ProblemFields } from "../errors.js";

export const unheldVirtualIp = (address: string): ProblemFields => ({
  code: "VIRTUAL_IP_UNHELD",
  message: `no master is seen to hold the virtual IP ${address} and keep it`,
  next: "a master holds it only while its API server is ready; read `journalctl -u slipway-virtual-ip` on the masters",
});

export const sharedVirtualIp = (address: string, holders: string[]): ProblemFields => ({
  code: "VIRTUAL_IP_SHARED",
  message: `${holders.join(" and ")} each hold the virtual IP ${address}, since they do not hear each other`,
  next: "let VRRP (IP protocol 112) pass between the masters, in their own packet filters and in the network; if a master's keepalived is out of date, run `slipway apply -f FILE`",
});
