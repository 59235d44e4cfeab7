import type { Command } from "commander";
import type { HostSelection } from "../../lib/contracts/types.js";
import { listOf } from "./options.js";
export interface SelectionFlags {
  roles?: string[];
  hosts?: string[];
}

export function addSelectionOptions(command: Command): Command {
  // An unset shell variable must never mean every host.
  return command
    .option("-r, --roles <roles>", "only hosts with one of these roles, as master,db", listOf(Boolean, "roles"))
    .option("--hosts <addresses>", "only these hosts, as A,B or a range A-B", listOf(Boolean, "addresses"));
}

export const selectionOf = ({ roles = [], hosts = [] }: SelectionFlags): HostSelection => ({ roles, addresses: hosts });
