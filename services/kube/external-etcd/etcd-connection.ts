import { once } from "node:events";
import { type ClientHttp2Session, connect as connectHttp2, type IncomingHttpHeaders } from "node:http2";
import { isIP } from "node:net";
import type { Duplex } from "node:stream";
import { buffer } from "node:stream/consumers";
import { connect as connectTls, type SecureContextOptions } from "node:tls";
import protobuf from "protobufjs";
import { parseEndpoint } from "../../../lib/cluster/external-etcd.js";
import type { EtcdStatus } from "../../../lib/contracts/types.js";
import { required } from "../../../lib/errors.js";
import { describeStatus } from "../access/etcd-client.js";

// An owner's etcd is called by gRPC, as the API server calls it. Its JSON gateway may be turned off, and fails where
// etcd has users or its own certificate is not a client's. These are the few fields of etcdserverpb that are needed.
const MESSAGES = `syntax = "proto3";
message Header { uint64 cluster_id = 1; uint64 member_id = 2; int64 revision = 3; }
message KeyValue { bytes key = 1; int64 mod_revision = 3; bytes value = 5; }
message RangeRequest { bytes key = 1; bytes range_end = 2; int64 limit = 3; bool keys_only = 8; }
message RangeResponse { Header header = 1; repeated KeyValue kvs = 2; bool more = 3; }
message PutRequest { bytes key = 1; bytes value = 2; }
message DeleteRangeRequest { bytes key = 1; bytes range_end = 2; }
message Operation { oneof request { PutRequest put = 2; DeleteRangeRequest delete_range = 3; } }
message Compare { int32 target = 2; bytes key = 3; oneof value { int64 mod_revision = 6; } }
message TxnRequest { repeated Compare compare = 1; repeated Operation success = 2; }
message TxnResponse { bool succeeded = 2; }
message StatusRequest {}
message StatusResponse {
  Header header = 1; string version = 2; int64 db_size = 3; uint64 leader = 4; repeated string errors = 8;
  int64 db_size_in_use = 9;
}`;
const COMPARE_MOD_REVISION = 2;

// etcd itself gives up a read without quorum after 7 s, and then says why.
const TIMEOUT_MS = 10_000;
/** A gRPC message follows one byte that says it is not compressed, and four for its length. */
const FRAME_BYTES = 5;

const CUT_OFF = "the connection ended without an answer, as it does if etcd refuses the client certificate";

let messages: protobuf.Root | undefined;

function typeNamed(name: string): protobuf.Type {
  messages ??= protobuf.parse(MESSAGES).root;
  return messages.lookupType(name);
}

export interface Entry {
  key: string;
  value: Buffer;
  /** The revision of the key's last change, in decimal. */
  revision: string;
}

/** From `key` up to, but not including, `end`. Without `end`, the one key. */
export interface KeyRange {
  key: string;
  end?: string;
}

/** Returns the range of the keys that start with `folder`, which must end in a slash. The next character is 0. */
export const keysIn = (folder: string): Required<KeyRange> => ({ key: folder, end: `${folder.slice(0, -1)}0` });

/** etcd takes an end that is present but empty for no end at all, and so for every later key. */
const encodeRange = ({ key, end }: KeyRange): object => ({
  key: Buffer.from(key),
  ...(end && { rangeEnd: Buffer.from(end) }),
});

function inTime<T>(work: Promise<T>): Promise<T> {
  return new Promise((resolve, reject) => {
    const timer = setTimeout(reject, TIMEOUT_MS, new Error("no answer in time"));
    work.then(resolve, reject).finally(() => clearTimeout(timer));
  });
}

/** One connection to one endpoint of etcd. */
export class EtcdConnection {
  private constructor(private readonly session: ClientHttp2Session) {}

  /** Runs `work`, and closes the connection afterwards. `dial` opens the TCP connection. */
  static async use<T>(
    url: string,
    credentials: SecureContextOptions,
    dial: (host: string, port: number) => Promise<Duplex>,
    work: (etcd: EtcdConnection) => Promise<T>,
  ): Promise<T> {
    const { host, port, usesTls } = required(parseEndpoint(url), "a valid endpoint");
    const dialling = dial(host, port);
    let session: ClientHttp2Session | undefined;
    try {
      const link = await inTime(dialling);
      const names = { host, ...(!isIP(host) && { servername: host }) };
      const socket = usesTls ? connectTls({ ...credentials, ...names, socket: link, ALPNProtocols: ["h2"] }) : link;
      // A call that is under way fails by itself, and a later error of the connection concerns nobody.
      for (const stream of [link, socket]) stream.on("error", () => undefined);
      if (usesTls) await inTime(once(socket, "secureConnect"));
      session = connectHttp2(url, { createConnection: () => socket }).on("error", () => undefined);
      return await work(new EtcdConnection(session));
    } finally {
      session?.destroy();
      dialling.then(
        (link) => link.destroy(),
        () => undefined,
      );
    }
  }

  /** The read is linearizable, so it fails on a member that has no quorum. */
  async read(
    range: KeyRange,
    options: { limit?: number; keysOnly?: boolean } = {},
  ): Promise<{ clusterId: string; entries: Entry[]; hasMore: boolean }> {
    type Answer = {
      header: { clusterId: string };
      kvs: { key: Uint8Array; value: Uint8Array; modRevision: string }[];
      more: boolean;
    };
    const { header, kvs, more } = await this.call<Answer>("KV", "Range", { ...encodeRange(range), ...options });
    const entries = kvs.map(({ key, value, modRevision }) => ({
      key: Buffer.from(key).toString(),
      value: Buffer.from(value),
      revision: modRevision,
    }));
    return { clusterId: header.clusterId, entries, hasMore: more };
  }

  /** Makes all the changes at once, and only if `key` is still at `revision`, which is 0 for a key that does not exist. */
  async changeIf(
    { key, revision }: Pick<Entry, "key" | "revision">,
    { remove = [], value }: { remove?: KeyRange[]; value?: string },
  ): Promise<boolean> {
    const compare = [{ target: COMPARE_MOD_REVISION, key: Buffer.from(key), modRevision: revision }];
    const success = [
      ...remove.map((range) => ({ deleteRange: encodeRange(range) })),
      ...(value === undefined ? [] : [{ put: { key: Buffer.from(key), value: Buffer.from(value) } }]),
    ];
    return (await this.call<{ succeeded: boolean }>("KV", "Txn", { compare, success })).succeeded;
  }

  async status(): Promise<EtcdStatus> {
    type Answer = Parameters<typeof describeStatus>[1] & { header: { memberId: string } };
    const answer = await this.call<Answer>("Maintenance", "Status", {});
    return describeStatus(answer.header.memberId, answer);
  }

  private async call<Answer>(service: string, method: string, fields: object): Promise<Answer> {
    const [requestType, responseType] = [typeNamed(`${method}Request`), typeNamed(`${method}Response`)];
    const message = requestType.encode(requestType.fromObject(fields)).finish();
    const frame = Buffer.alloc(FRAME_BYTES);
    frame.writeUInt32BE(message.length, 1);
    const stream = this.session.request({
      ":method": "POST",
      ":path": `/etcdserverpb.${service}/${method}`,
      "content-type": "application/grpc",
      te: "trailers",
    });
    // A call that fails at once has its outcome in the headers, and any other in the trailers.
    const outcome: IncomingHttpHeaders = {};
    for (const event of ["response", "trailers"]) stream.on(event, (headers) => Object.assign(outcome, headers));
    const body = await inTime(buffer(stream.end(Buffer.concat([frame, message]))).catch(() => undefined));
    // In TLS 1.3 the handshake ends before the server judges the client, so a refusal shows only here.
    if (!body || outcome["grpc-status"] !== "0") throw new Error(String(outcome["grpc-message"] || CUT_OFF));
    const answer = responseType.decode(body.subarray(FRAME_BYTES));
    return responseType.toObject(answer, { longs: String, defaults: true }) as Answer;
  }
}
