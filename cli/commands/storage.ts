import type { Command } from "commander";
import { MOST_REPLICAS } from "../../lib/cluster/storage-goal.js";
import type { MetadTls } from "../../lib/contracts/types.js";
import {
  addKubeconfigOption,
  loadKubeconfig,
  loadOptionalClusterfile,
  readLocalFile,
} from "../arguments/local-files.js";
import {
  addChangeOptions,
  addFileOption,
  type ChangeFlags,
  type FileFlags,
  notEmpty,
  repeated,
  UNRECORDED,
  wholeNumber,
} from "../arguments/options.js";
import { waitOfAtLeast } from "../arguments/policy-flags.js";
import type { Output } from "../output/output.js";
import { changeCluster, UNSENT } from "../session/change-cluster.js";

interface StorageFlags extends ChangeFlags, FileFlags {
  replicas: number;
  balance?: boolean;
  deleteClaims?: boolean;
  stallTimeout?: number;
  kubeconfig?: string;
  metad?: string[];
  metadCa?: string;
  metadCert?: string;
  metadKey?: string;
  metadServerName?: string;
  metadInsecure?: boolean;
}

function tlsFrom({
  metadCa,
  metadCert,
  metadKey,
  metadServerName = "",
  metadInsecure = false,
}: StorageFlags): MetadTls | undefined {
  const read = (path: string | undefined): string => (path ? readLocalFile(path) : "");
  if (!(metadCa || metadCert || metadKey || metadServerName || metadInsecure)) return undefined;
  return {
    ca: read(metadCa),
    certificate: read(metadCert),
    key: read(metadKey),
    serverName: metadServerName,
    insecure: metadInsecure,
  };
}

export function addStorageCommands(program: Command, output: Output): void {
  const scale = program
    .command("storage")
    .description("scale a database without losing data")
    .command("scale")
    .description("scale NebulaGraph's storaged; partitions move before a replica goes")
    .argument("<namespace/name>", "storaged's StatefulSet, or a NebulaCluster")
    .requiredOption("--replicas <count>", "how many there are to be", wholeNumber(1, MOST_REPLICAS))
    .option("--balance", "spread the existing data over new replicas")
    .option("--delete-claims", "delete the volume claims of removed replicas, instead of marking them")
    .option("--stall-timeout <time>", "how long a job may make no progress; by default 1h", waitOfAtLeast(1))
    .option("--metad <addresses>", "as HOST:PORT,HOST:PORT, instead of the workload's --meta_server_addrs", repeated)
    .option("--metad-ca <file>", "speak TLS to metad, and trust this authority", notEmpty)
    .option("--metad-cert <file>", "a client certificate for metad", notEmpty)
    .option("--metad-key <file>", "its key", notEmpty)
    .option("--metad-server-name <name>", "the name in metad's certificate", notEmpty)
    .option("--metad-insecure", "speak TLS to metad, and accept any certificate");
  addChangeOptions(addKubeconfigOption(addFileOption(scale, UNRECORDED))).action(async (workload: string) => {
    const flags = scale.optsWithGlobals<StorageFlags>();
    const { cluster = "", replicas, balance = false, deleteClaims = false, stallTimeout: stallSeconds = 0 } = flags;
    const goal = { workload, replicas, balance, deleteClaims, stallSeconds };
    const metad = flags.metad?.flatMap((addresses) => addresses.split(",")) ?? [];
    const access = { metad, kubeconfig: await loadKubeconfig(flags.kubeconfig), metadTls: tlsFrom(flags) };
    const clusterfile = await loadOptionalClusterfile(flags.file);
    await changeCluster(output, flags, { scaleStorage: { ...UNSENT, cluster, clusterfile, goal, access } });
  });
}
