import { MOST_REPLICAS } from "../../lib/cluster/storage-goal.js";
import type { MetadTls } from "../../lib/contracts/types.js";
import { type CliCommand, notEmpty, repeated, splitAtCommas, wholeNumber } from "../arguments/command.js";
import { loadKubeconfig, readLocalFile, targetOf } from "../arguments/local-files.js";
import { type ChangeFlags, changeOptions, kubeconfigOption, targetFileOption } from "../arguments/options.js";
import { waitOfAtLeast } from "../arguments/policy-flags.js";
import type { StartWorkflow } from "../session/change-cluster.js";

interface StorageFlags extends ChangeFlags {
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

function tlsFrom(flags: StorageFlags): MetadTls | undefined {
  const { metadCa, metadCert, metadKey, metadServerName: serverName = "", metadInsecure: insecure = false } = flags;
  if (!(metadCa || metadCert || metadKey || serverName || insecure)) return undefined;
  const read = (path: string | undefined): string => (path ? readLocalFile(path) : "");
  return { ca: read(metadCa), certificate: read(metadCert), key: read(metadKey), serverName, insecure };
}

export function addStorageCommands(program: CliCommand, start: StartWorkflow<"scaleStorage">): void {
  program
    .command("storage")
    .description("scale a NebulaGraph database without losing data")
    .command("scale")
    .description("scale NebulaGraph's storaged; data is moved off a replica before the replica is removed")
    .argument("<namespace/name>", "storaged's StatefulSet, or a NebulaCluster")
    .requiredOption("--replicas <count>", "the number of replicas to scale to", wholeNumber(1, MOST_REPLICAS))
    .option("--balance", "spread the existing data over the new replicas")
    .option("--delete-claims", "delete the removed replicas' PersistentVolumeClaims instead of annotating them")
    .option("--stall-timeout <time>", "fail if a job makes no progress for this long (default: 1h)", waitOfAtLeast(1))
    .option("--metad <addresses>", "metad's HOST:PORT,... (default: the workload's --meta_server_addrs)", repeated)
    .option("--metad-ca <file>", "connect to metad with TLS, and trust this CA certificate", notEmpty)
    .option("--metad-cert <file>", "a client certificate for metad", notEmpty)
    .option("--metad-key <file>", "the client certificate's private key", notEmpty)
    .option("--metad-server-name <name>", "the name to expect in metad's certificate", notEmpty)
    .option("--metad-insecure", "connect to metad with TLS, and accept any certificate")
    .with(targetFileOption, kubeconfigOption, changeOptions)
    .example("nebula/graph-storaged --replicas 5 --balance")
    .run(async (flags: StorageFlags, workload: string) => {
      const { replicas, balance = false, deleteClaims = false, stallTimeout: stallSeconds = 0 } = flags;
      const goal = { workload, replicas, balance, deleteClaims, stallSeconds };
      const kubeconfig = await loadKubeconfig(flags.kubeconfig);
      const access = { metad: splitAtCommas(flags.metad), kubeconfig, metadTls: tlsFrom(flags) };
      await start(flags, { ...(await targetOf(flags)), goal, access });
    });
}
