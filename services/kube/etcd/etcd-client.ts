import { request } from "node:https";
import { text } from "node:stream/consumers";
import type { EtcdMember } from "../../../lib/contracts/types.js";
import { messageOf, transient } from "../../../lib/errors/slipway-error.js";
import { type Gateway, readFiles } from "../access/gateway.js";
import { TunnelAgent } from "../access/tunnel-agent.js";

const CA = "/etc/kubernetes/pki/etcd/ca.crt";
const CERTIFICATE = "/etc/kubernetes/pki/etcd/healthcheck-client.crt";
const KEY = "/etc/kubernetes/pki/etcd/healthcheck-client.key";
const CLIENT_PORT = 2379;
const HEALTH_TIMEOUT_MS = 6_000;

/** etcd's JSON gateway, which needs no etcdctl and gives the 64-bit member ids as strings. */
export class EtcdClient {
  private constructor(
    private readonly gateway: Gateway,
    private readonly credentials: { ca: string; cert: string; key: string },
  ) {}

  static async open(gateway: Gateway): Promise<EtcdClient> {
    const files = await readFiles(gateway, [CA, CERTIFICATE, KEY]);
    return new EtcdClient(gateway, { ca: files[CA], cert: files[CERTIFICATE], key: files[KEY] });
  }

  async members(): Promise<EtcdMember[]> {
    type Listed = { ID: string; peerURLs: string[]; isLearner?: boolean };
    const { members } = await this.call<{ members: Listed[] }>(
      this.gateway.host.address,
      "/v3/cluster/member/list",
      {},
    );
    // A member that never started has no name or client URL, but always a peer URL.
    const describe = async ({ ID, peerURLs, isLearner }: Listed): Promise<EtcdMember> => {
      const address = new URL(peerURLs[0] ?? "").hostname.replace(/^\[|\]$/g, "");
      return { id: ID, address, learner: isLearner ?? false, healthy: await this.isHealthy(address) };
    };
    return (await Promise.all(members.map(describe))).sort((a, b) => a.address.localeCompare(b.address));
  }

  async leaderId(): Promise<string> {
    return (await this.call<{ leader: string }>(this.gateway.host.address, "/v3/maintenance/status", {})).leader;
  }

  async moveLeadership(leader: EtcdMember, successor: EtcdMember): Promise<void> {
    await this.call(leader.address, "/v3/maintenance/transfer-leadership", { targetID: successor.id });
  }

  async remove(member: EtcdMember): Promise<void> {
    await this.call(this.gateway.host.address, "/v3/cluster/member/remove", { ID: member.id });
  }

  private isHealthy(address: string): Promise<boolean> {
    return this.call<{ health: string }>(address, "/health", undefined, HEALTH_TIMEOUT_MS).then(
      ({ health }) => health === "true",
      () => false,
    );
  }

  private async call<T>(address: string, path: string, body: object | undefined, timeoutMs = 20_000): Promise<T> {
    const { context, pool, host } = this.gateway;
    const agent = new TunnelAgent(
      context,
      pool,
      { host, address, port: CLIENT_PORT },
      { ...this.credentials, host: address },
    );
    const signal = AbortSignal.timeout(timeoutMs);
    try {
      return await new Promise<T>((resolve, reject) => {
        // A request that has no socket yet ignores its signal.
        signal.addEventListener("abort", () => reject(new Error("no answer in time")));
        const outgoing = request({ agent, signal, path, host: address, method: body ? "POST" : "GET" }, (response) => {
          const parse = (answer: string): T => {
            if (response.statusCode !== 200) throw new Error(answer.trim());
            return JSON.parse(answer);
          };
          text(response).then(parse).then(resolve, reject);
        });
        outgoing.on("error", reject).end(body && JSON.stringify(body));
      });
    } catch (error) {
      // Even a refusal passes: etcd declines membership changes for 5 s after any member connects.
      throw transient({
        code: "ETCD_ERROR",
        message: `etcd on ${address} failed ${path}: ${messageOf(error)}`,
        next: "check etcd's members with `slipway status`, then run the same command again",
      });
    } finally {
      agent.destroy();
    }
  }
}
