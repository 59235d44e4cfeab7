import ipaddr from "ipaddr.js";
import { parseAuthorityFacts } from "../../../lib/cluster/authority.js";
import { CERTIFICATES_SCRIPT, describeCertificate, parseCertificates } from "../../../lib/cluster/certificates.js";
import { API_NAME, API_PROXY_PORT } from "../../../lib/cluster/endpoints.js";
import { parseMasterKeys, READ_KEYS_SCRIPT } from "../../../lib/cluster/master-keys.js";
import { architectureOf } from "../../../lib/cluster/rootfs.js";
import type { Host, HostFacts, HostObservation } from "../../../lib/contracts/types.js";
import { problem, SlipwayError } from "../../../lib/errors.js";
import { readable } from "../../../lib/format-version.js";
import { parseHostNetwork, READ_HOST_NETWORK } from "../../../lib/hosts/host-network.js";
import { parsePredecessor, READ_PREDECESSOR } from "../../../lib/hosts/predecessor.js";
import { renderScript } from "../../../lib/hosts/render-script.js";
import { observedSettings, SETTINGS_SCRIPT } from "../../../lib/hosts/settings/ledger.js";
import { parseVirtualIp, READ_VIRTUAL_IP } from "../../../lib/hosts/virtual-ip.js";
import { checkExit, type ScriptRunner } from "../../../lib/steps/step.js";
import { HOST_UNREACHABLE } from "../ssh/dial.js";
import { SSH_PENALTY } from "../ssh/log-in.js";
import { parseLock, READ_LOCK_SCRIPT } from "./cluster-lock.js";
import { parseHostHealth } from "./host-health.js";

export const COREUTILS: readonly string[] = [
  ...["base64", "basename", "cat", "chmod", "chown", "comm", "cp", "cut", "date", "dd", "dirname", "du", "env", "head"],
  ...["install", "ln", "ls", "mkdir", "mktemp", "mv", "nproc", "od", "readlink", "realpath", "rm", "rmdir"],
  ...["sha256sum", "sleep", "sort", "stat", "sync", "tail", "tee", "timeout", "touch", "tr", "truncate", "uname"],
  ...["uniq", "wc"],
];

const UTIL_LINUX: readonly string[] = [
  ...["findmnt", "flock", "mount", "mountpoint", "nsenter", "setsid", "swapoff", "swapon", "umount", "unshare"],
];

/** The programs that scripts call on any host. Preflight looks for each, and a test holds the scripts to this list. */
export const HOST_TOOLS: readonly string[] = [
  ...COREUTILS,
  ...UTIL_LINUX,
  ...["awk", "find", "grep", "gzip", "ip", "journalctl", "sed", "ss", "systemctl", "systemd-run", "tar", "xargs"],
];

const ATTEMPTS = 3;
const FACTS_SCRIPTS = [
  SETTINGS_SCRIPT,
  READ_KEYS_SCRIPT,
  READ_VIRTUAL_IP,
  ...READ_PREDECESSOR,
  "services/host-agent/scripts/read-snapshot-timer.sh",
  "services/host-agent/scripts/facts.sh",
  "services/host-agent/scripts/health.sh",
];

function parseFacts(address: string, output: string, askedAt: number, answeredAt: number): HostFacts {
  const lines = output.split("\n");
  const all = (name: string): string[] =>
    lines.filter((line) => line.startsWith(`${name}=`)).map((line) => line.slice(name.length + 1));
  const one = (name: string): string => all(name)[0] ?? "";
  const owner = {
    version: Number(one("owner-version")),
    cluster: one("owner-cluster"),
    clusterId: one("owner-id"),
    rootfs: one("owner-rootfs"),
  };
  const virtualIp = parseVirtualIp(one);
  const addresses = all("address").flatMap((text) => (ipaddr.isValid(text) ? [ipaddr.parse(text).toString()] : []));
  return {
    hostname: one("hostname"),
    machineId: one("machine-id"),
    architecture: architectureOf(one("machine")),
    // The virtual IP is only passing through, and must never count as the host's own.
    addresses: addresses.filter((each) => each !== virtualIp?.address),
    virtualIp,
    missingTools: all("missing"),
    runsSystemd: one("systemd") !== "",
    owner: one("owner-version") ? readable("/var/lib/slipway/owner", owner) : undefined,
    adopting: one("adopting") !== "",
    routes: all("route"),
    joined: one("joined") !== "",
    hasAdminConfig: one("admin-config") !== "",
    kubernetesFiles: all("kubernetes-file"),
    editedFiles: all("edited-file").sort(),
    addedFiles: all("added-file").sort(),
    brokenParts: all("broken"),
    certificates: parseCertificates(output).map((found) => describeCertificate(address, found)),
    authority: parseAuthorityFacts(one),
    restoredAt: Number(one("restored-at")) || 0,
    endpoints: one("endpoints"),
    imageDigest: one("image"),
    apiServerVersion: one("api-server-version"),
    etcdVersion: one("etcd-version"),
    securityProfile: one("security-profile"),
    usesExternalEtcd: one("external-etcd") !== "",
    snapshotTimer: one("snapshot-timer"),
    snapshotFailed: one("snapshot-failed") !== "",
    unencryptedSnapshotFolder: one("unencrypted-snapshot-folder"),
    registrySettings: one("registry-settings"),
    // The host read its clock at some moment between the request and the answer.
    clockOffsetMs: Number.parseFloat(one("clock")) * 1000 - (askedAt + answeredAt) / 2 || 0,
    clockErrorMs: (answeredAt - askedAt) / 2,
    memoryBytes: Number(one("memory-kib")) * 1024,
    cpus: Number(one("cpus")),
    hasSwap: one("swap") !== "",
    activeSettings: all("setting"),
    defences: {
      firewalls: all("firewall"),
      runningFirewalls: all("running-firewall"),
      firewallRules: one("firewall-rules"),
      firewalldTurnedOff: one("firewalld-turned-off") !== "",
      madePermissive: one("made-permissive") !== "",
      secondAddress: one("second-address"),
    },
    network: parseHostNetwork(all),
    settings: observedSettings(all),
    keys: parseMasterKeys(all),
    predecessor: parsePredecessor(all),
    health: one("joined") ? parseHostHealth(all) : undefined,
    listeningPorts: [...new Set(all("port").map(Number))],
    cgroupVersion: Number(one("cgroup-version")),
    cgroupControllers: [...new Set(all("controllers").flatMap((names) => names.split(" ")))],
    ...parseLock(output),
  };
}

export async function readFacts(run: ScriptRunner, pool: string, host: Host): Promise<HostFacts> {
  const defences = "services/host-agent/scripts/read-defences.sh";
  const tools = "services/host-agent/scripts/find-missing-tools.sh";
  const files = [tools, READ_LOCK_SCRIPT, CERTIFICATES_SCRIPT, defences, ...READ_HOST_NETWORK, ...FACTS_SCRIPTS];
  const text = renderScript(files, {
    address: host.address,
    api_name: API_NAME,
    // facts.sh reads the real one from the host.
    rootfs: "",
    proxy_port: API_PROXY_PORT,
    tools: HOST_TOOLS,
  });
  const askedAt = Date.now();
  const response = await run(pool, { host, script: text, deadlineSeconds: 40, marker: undefined, secrets: [] });
  checkExit(host, { title: "reading the host's facts", text }, response);
  return parseFacts(host.address, response.stdout, askedAt, Date.now());
}

export async function observeHostOverSsh(run: ScriptRunner, pool: string, host: Host): Promise<HostObservation> {
  const nothing = { facts: undefined, unreachable: undefined, error: undefined };
  for (let attempt = 1; ; attempt++) {
    try {
      return { ...nothing, facts: await readFacts(run, pool, host) };
    } catch (error) {
      const cause = error instanceof SlipwayError ? error.problems[0] : undefined;
      if (!(error instanceof SlipwayError) || !cause) throw error;
      const found = problem({ ...cause, host: host.address, check: "login" });
      if (cause.code === HOST_UNREACHABLE) return { ...nothing, unreachable: found };
      // The login has already waited for the penalty to end, so another attempt would not help.
      if (cause.code === SSH_PENALTY) return { ...nothing, error: found };
      // A pooled connection breaks when its host dies. Only a new connection shows that the host is unreachable.
      if (error.kind !== "FAILURE_KIND_TRANSIENT" || attempt === ATTEMPTS) return { ...nothing, error: found };
    }
  }
}
