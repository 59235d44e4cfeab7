import type { Duplex } from "node:stream";
import { credentialsOf, externalEtcdFrom } from "../../../lib/cluster/external-etcd.js";
import { tunnelRequestCodec } from "../../../lib/contracts/codecs.js";
import type { EtcdEndpoint, ExternalEtcd, ExternalEtcdQuery } from "../../../lib/contracts/types.js";
import { messageOf, SlipwayError, transient } from "../../../lib/errors.js";
import { renderCode } from "../../../lib/hosts/render-script.js";
import { tunnel } from "../../../lib/service/calls.js";
import { openLink } from "../../../lib/service/link-calls.js";
import { readFromHost } from "../../../lib/steps/step.js";
import { EtcdClient } from "../access/etcd-client.js";
import type { Gateway } from "../access/gateway.js";
import { EtcdConnection, keysIn } from "./etcd-connection.js";

/** Without a caFile, the API server trusts the system's CAs. Debian and Red Hat keep them in these files. */
const SYSTEM_CAS: string[] = ["/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt"];
const READ_FILES = 'for path in "${paths[@]}"; do [ ! -f "$path" ] || cat -- "$path"; printf "\\0"; done';
// A value may have 1.5 MB.
const ENTRIES_PER_PAGE = 100;

/** OpenSSL's errors have a short `reason` beside a message full of its source's line numbers. */
function causeOf(error: unknown): string {
  if (error instanceof SlipwayError) return error.problems[0]?.message ?? error.message;
  const { reason, library } = Object(error);
  return library && reason ? `TLS: ${reason}` : messageOf(error);
}

/** An external etcd as one master's API server reaches it: from that host, and with the same credentials. */
export class EtcdAccess {
  private constructor(
    private readonly gateway: Gateway,
    readonly etcd: ExternalEtcd,
    private readonly files: Record<string, string>,
    private readonly aliases: ExternalEtcdQuery["aliases"],
  ) {}

  static async open(
    gateway: Gateway,
    etcd: ExternalEtcd,
    { givenFiles = {}, aliases = [] }: Partial<ExternalEtcdQuery> = {},
  ): Promise<EtcdAccess> {
    const paths = [...credentialsOf(etcd), ...(etcd.caFile ? [] : SYSTEM_CAS)];
    const script = { title: "reading etcd's credentials", text: renderCode(READ_FILES, { paths }) };
    const contents = (await readFromHost(gateway, script)).split("\0");
    const files = Object.fromEntries(paths.map((path, index) => [path, givenFiles[path] ?? contents[index] ?? ""]));
    return new EtcdAccess(gateway, etcd, files, aliases);
  }

  get missingFiles(): string[] {
    return credentialsOf(this.etcd).filter((path) => !this.files[path]);
  }

  /** Calls every endpoint. One that fails is described, and not thrown. */
  endpoints(): Promise<EtcdEndpoint[]> {
    const describe = (url: string): Promise<EtcdEndpoint> =>
      this.use(url, async (connection) => {
        // With users turned on, etcd may keep its status from a client that can read and write all the same.
        const [read, status] = await Promise.all([
          connection.read({ key: this.etcd.prefix }),
          connection.status().catch(() => undefined),
        ]);
        return { url, healthy: true, error: "", clusterId: read.clusterId, status };
      }).catch((error: unknown) => ({ url, healthy: false, error: causeOf(error), clusterId: "" }));
    return Promise.all(this.etcd.endpoints.map(describe));
  }

  /** Runs `work` on the first endpoint where it succeeds, so it must be safe to repeat. */
  async onAny<T>(work: (connection: EtcdConnection) => Promise<T>): Promise<T> {
    const causes: string[] = [];
    for (const url of this.etcd.endpoints) {
      try {
        return await this.use(url, work);
      } catch (error) {
        causes.push(`${url}: ${causeOf(error)}`);
      }
    }
    throw transient({
      code: "ETCD_UNREACHABLE",
      host: this.gateway.host.address,
      message: "no endpoint of the external etcd serves this master",
      output: causes.join("\n"),
      next: "bring etcd back, then run the same command again",
    });
  }

  private use<T>(url: string, work: (connection: EtcdConnection) => Promise<T>): Promise<T> {
    const { files, etcd, aliases } = this;
    const { context, pool, host } = this.gateway;
    const ca = files[etcd.caFile] ?? SYSTEM_CAS.map((path) => files[path]).join("\n");
    const dial = (name: string, port: number): Promise<Duplex> => {
      const address = aliases.find(({ names }) => names.includes(name))?.address ?? name;
      return openLink(context, pool, tunnel, tunnelRequestCodec.encode({ host, address, port }));
    };
    return EtcdConnection.use(url, { ca, cert: files[etcd.certFile], key: files[etcd.keyFile] }, dial, work);
  }
}

/** Reads which etcd the master's API server calls, from its flags. A host without an API server has no endpoints. */
export async function etcdInUse(gateway: Gateway): Promise<{ etcd: ExternalEtcd; isExternal: boolean }> {
  const text = renderCode(
    "runs_etcd || echo external; cat /etc/kubernetes/manifests/kube-apiserver.yaml 2>/dev/null || true",
  );
  const output = await readFromHost(gateway, { title: "reading the API server's arguments", text });
  const matches = [...output.matchAll(/^ *- ["']?--(etcd-\w+)=([^"'\n]*)/gm)];
  const flags = new Map(matches.map(([, name, value]) => [name, value]));
  return { etcd: externalEtcdFrom((name) => flags.get(name) ?? ""), isExternal: output.startsWith("external\n") };
}

/**
 * Yields what the API servers have stored, in an etcd of either kind, or only a folder of it such as secrets/. The keys
 * come without their common prefix.
 */
export async function* storedEntries(gateway: Gateway, folder = ""): AsyncGenerator<{ key: string; value: Buffer }> {
  const { etcd, isExternal } = await etcdInUse(gateway);
  const { prefix } = etcd;
  const entries = isExternal
    ? pagesOf(await EtcdAccess.open(gateway, etcd), prefix + folder)
    : (await EtcdClient.open(gateway)).entries(prefix + folder);
  for await (const { key, value } of entries) yield { key: key.slice(prefix.length), value };
}

async function* pagesOf(access: EtcdAccess, folder: string): AsyncGenerator<{ key: string; value: Buffer }> {
  for (let range = keysIn(folder); ; ) {
    const { entries, hasMore } = await access.onAny((etcd) => etcd.read(range, { limit: ENTRIES_PER_PAGE }));
    yield* entries;
    const last = entries.at(-1);
    if (!hasMore || !last) return;
    range = { ...range, key: `${last.key}\0` };
  }
}
