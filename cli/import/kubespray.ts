import { isIP } from "node:net";
import { parseJump } from "../../lib/clusterfile/ssh/jump.js";
import { type Group, Inventory, type InventoryHost, withAncestors } from "./ansible/inventory.js";
import { readIni, shellWords } from "./ansible/read-ini.js";
import { ansibleDocuments, HostVariables, type Variables, variablesIn } from "./ansible/variables.js";
import {
  type ImportedCluster,
  type ImportedHost,
  type ImportedLogin,
  labelsIn,
  readTaint,
} from "./imported-cluster.js";
import { readClusterSettings, readHostConfig } from "./kubespray-settings.js";
import type { Setting } from "./setting.js";
import type { SourceFile } from "./source-files.js";

type Bastion = NonNullable<ImportedLogin["bastion"]>;

/** Kubespray adds the hosts of each group on the right to the group on the left when it runs. */
const IMPLIED_GROUPS: [string, string[]][] = [
  ["kube_control_plane", ["kube-master", "kube-controlplane", "kube-control-plane"]],
  ["kube_node", ["kube-node"]],
  ["calico_rr", ["calico-rr"]],
  ["k8s_cluster", ["kube_control_plane", "kube_node", "calico_rr"]],
];

const isIn = (host: InventoryHost, ...names: string[]): boolean =>
  [...withAncestors(host.groups)].some(({ name }: Group) => names.includes(name));

function readInventory(file: SourceFile): Inventory {
  const inventory = new Inventory();
  if (/^[ \t]*\[[\w-]+(:\w+)?\]/m.test(file.text)) readIni(file, inventory);
  else
    for (const [name, group] of ansibleDocuments(file).flatMap((each) => each.entries()))
      inventory.readGroup(name, group);
  for (const host of inventory.hosts.values()) {
    for (const [name, sources] of IMPLIED_GROUPS)
      if (isIn(host, ...sources)) host.groups.add(inventory.group(name, host.place));
  }
  return inventory;
}

function readLogin(variable: Variables, cluster: ImportedCluster): ImportedLogin {
  return cluster.login({
    user: variable("ansible_ssh_user", "ansible_user"),
    port: variable("ansible_ssh_port", "ansible_port"),
    password: variable("ansible_ssh_password", "ansible_ssh_pass", "ansible_password"),
    keyPath: variable("ansible_ssh_private_key_file", "ansible_private_key_file"),
  });
}

function sshAddressOf({ name, place }: InventoryHost, variable: Variables): string {
  return variable("ansible_ssh_host", "ansible_host").host() || place.host(name);
}

/** Finds the jump hosts among ssh's arguments. It returns none for a ProxyCommand that is more than `ssh -W`. */
function jumpsIn(words: string[], place: Setting): Bastion {
  const after = (flag: string, list: string[]): string | undefined => list.find((_, index) => list[index - 1] === flag);
  const option = (name: string): string | undefined =>
    words.map((word) => new RegExp(`^(?:-o)?${name}[= ](.*)$`, "is").exec(word)?.[1]).find(Boolean);
  const toBastion = (text: string, login: ImportedLogin = {}): Bastion => {
    const jump = parseJump(text) ?? place.refuse("names a jump host that is not [user@]host[:port]", "correct it");
    return [{ host: jump.address, ...login, user: jump.user || login.user, port: jump.port || login.port }];
  };
  const jumps = option("ProxyJump") ?? after("-J", words);
  if (jumps) return jumps === "none" ? [] : jumps.split(",").flatMap((text) => toBastion(text));
  const [program, ...command] = shellWords(option("ProxyCommand") ?? "", place);
  const [host, more] = command.filter((word, index) => word[0] !== "-" && !/^-[Wpilo]$/.test(command[index - 1] ?? ""));
  if (program !== "ssh" || !after("-W", command) || !host || more) return [];
  return toBastion(host, {
    user: after("-l", command),
    port: Number(after("-p", command)) || undefined,
    pk: after("-i", command),
  });
}

function readJumps(variable: Variables): Bastion | undefined {
  const settings = [variable("ansible_ssh_common_args"), variable("ansible_ssh_extra_args")].filter(
    ({ given }) => given,
  );
  const found = settings.map((setting) => {
    const jumps = jumpsIn(shellWords(setting.text(), setting), setting);
    setting.leaveOut(
      "is not carried over, but for a jump host",
      "put other options in ~/.ssh/config, which Slipway reads",
    );
    return jumps;
  });
  return found.find((jumps) => jumps.length > 0);
}

function readHost(host: InventoryHost, variable: Variables, bastion: Bastion, cluster: ImportedCluster): ImportedHost {
  const { name, place } = host;
  const privateAddress = variable("ip", "ip6").host();
  const isLocal = variable("ansible_connection").text() === "local";
  const sshAddress = isLocal ? privateAddress : sshAddressOf(host, variable);
  if (!sshAddress) place.refuse("lists a local host, and Slipway reaches every host by SSH", "give it `ip`");
  const access = variable("access_ip");
  if (access.scalar === (privateAddress || sshAddress)) access.use();
  // Slipway always uses sudo for a user other than root, and needs no Python.
  for (const each of ["ansible_become", "ansible_python_interpreter", "etcd_member_name"]) variable(each).use();
  const sudoPassword = variable("ansible_become_pass", "ansible_become_password", "ansible_sudo_pass");
  const isRenamed = !isIP(name) && variable("override_system_hostname").flag() !== false;
  return {
    ...{ place, sshAddress, privateAddress, hostname: isRenamed ? name : "" },
    ...{ isMaster: isIn(host, "kube_control_plane"), runsWorkloads: isIn(host, "kube_node") },
    labels: labelsIn(variable("node_labels")),
    taints: variable("node_taints")
      .items()
      .map((item) => readTaint(item.text(), item)),
    hostConfig: readHostConfig(variable),
    login: {
      ...readLogin(variable, cluster),
      sudoPasswdEnv: cluster.referTo("SUDO_PASSWORD", sudoPassword),
      bastion: readJumps(variable) ?? bastion,
    },
  };
}

/** The first file is the inventory. Any others hold variables, as for `ansible-playbook -e @FILE`. */
export function readKubespray(files: SourceFile[], cluster: ImportedCluster): void {
  const [source, ...others] = files;
  if (!source) return;
  const inventory = readInventory(source);
  const variables = new HostVariables(inventory, source, files, new Map(others.flatMap(variablesIn)));
  const jumpHost = inventory.hosts.get("bastion");
  const bastion = [jumpHost ?? []].flat().map((host) => {
    const variable = variables.of(host);
    return { host: sshAddressOf(host, variable), ...readLogin(variable, cluster) };
  });
  let ofFirstMaster: Variables | undefined;
  for (const host of inventory.hosts.values()) {
    if (isIn(host, "kube_control_plane", "kube_node")) {
      const variable = variables.of(host);
      cluster.addHosts([readHost(host, variable, bastion, cluster)]);
      if (isIn(host, "kube_control_plane")) ofFirstMaster ??= variable;
    } else if (host !== jumpHost) {
      const what = `${host.name} is neither a master nor a worker, so it is left out`;
      source.note({ path: "", line: host.place.line }, what, "list it if it should join the cluster");
      for (const setting of host.variables.values()) setting.use();
    }
  }
  if (ofFirstMaster) readClusterSettings(ofFirstMaster, cluster);
  if (source.name === "-")
    cluster.note("group_vars and host_vars were not read", "name the inventory's file instead of -");
}
