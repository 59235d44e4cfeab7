import type { CliCommand } from "../arguments/command.js";
import type { Output } from "../output/output.js";
import { changeCluster, type StartWorkflow, type Workflow } from "../session/change-cluster.js";
import { addAdoptCommand } from "./adopt.js";
import { addAppCommands } from "./app.js";
import { addApplyCommands, addRunCommand } from "./apply.js";
import { addBackupCommands } from "./backup.js";
import { addCertCommands, addRotateCaCommand } from "./cert.js";
import { addCopyCommand, addMaintainCommand } from "./hosts.js";
import { addEtcdCommands, addRepairCommand } from "./repair.js";
import { addRotateKeyCommand } from "./rotate-key.js";
import { addDeleteCommand, addScaleDownCommand, addScaleUpCommand } from "./scale.js";
import { addStorageCommands } from "./storage.js";
import { addSurgeCommands } from "./surge.js";
import { addUpgradeCommands } from "./upgrade.js";
import { addUpkeepCommand } from "./upkeep.js";

type AddCommands<Name extends Workflow> = (program: CliCommand, start: StartWorkflow<Name>, output: Output) => void;

/** The commands of every workflow in the API, in the order of the help. A missing workflow is a compile error. */
const WORKFLOW_COMMANDS: { [Name in Workflow]: AddCommands<Name> } = {
  apply: addApplyCommands,
  launchApps: addRunCommand,
  removeApps: addAppCommands,
  scaleUp: addScaleUpCommand,
  scaleDown: addScaleDownCommand,
  deleteCluster: addDeleteCommand,
  upgrade: addUpgradeCommands,
  maintain: addMaintainCommand,
  repair: addRepairCommand,
  upkeep: addUpkeepCommand,
  defragmentEtcd: addEtcdCommands,
  copy: addCopyCommand,
  renewCertificates: addCertCommands,
  rotateCa: addRotateCaCommand,
  rotateEncryptionKey: addRotateKeyCommand,
  restore: addBackupCommands,
  surge: addSurgeCommands,
  scaleStorage: addStorageCommands,
  adopt: addAdoptCommand,
};

export function addWorkflowCommands(program: CliCommand, output: Output): void {
  const add = <Name extends Workflow>(name: Name): void =>
    WORKFLOW_COMMANDS[name](program, changeCluster(output, name), output);
  for (const name of Object.keys(WORKFLOW_COMMANDS) as Workflow[]) add(name);
}
