import { gunzipSync } from "node:zlib";
import { stringify } from "yaml";
import { API_NAME, registryAddress } from "../../../lib/cluster/endpoints.js";
import { cgroupDriverOf } from "../../../lib/cluster/kubeadm-settings.js";
import type { EtcdMember } from "../../../lib/contracts/types.js";
import { messageOf, transient } from "../../../lib/errors.js";
import { POD_RESOLVER } from "../../../lib/hosts/host-network.js";
import { renderCode, renderScript, type ScriptVariables } from "../../../lib/hosts/render-script.js";
import { clusterEnv, readFromHost, type Step } from "../../../lib/steps/step.js";
import type { Gateway } from "../access/gateway.js";
import { type ClusterRuntime, type EtcdMembership, revokeAfter } from "../cluster/cluster-runtime.js";
import type { NodeIdentity } from "../cluster/inspect-node.js";
import { podSubnetOf } from "../kubeadm/render-kubeadm-config.js";

const LISTENING = 'for address in "${addresses[@]}"; do if listens "$address" 2380; then echo "$address"; fi; done';
// A ControlNode is Autopilot's record of a controller. Older versions of k0s have no such kind.
const LEAVE =
  'k0s etcd leave --peer-address "$address"\nk0s kubectl delete controlnode "$name" --ignore-not-found || true';

/**
 * k0s's etcd serves clients on loopback only, so a member counts as healthy while its peer port answers. A member's id
 * is its name.
 */
function k0sEtcd(gateway: Gateway): EtcdMembership {
  const run = (title: string, code: string, variables: ScriptVariables = {}): Promise<string> =>
    readFromHost(gateway, { title, text: renderCode(code, variables) });
  return {
    async members(): Promise<EtcdMember[]> {
      const { members }: { members: Record<string, string> } = JSON.parse(
        await run("k0s etcd member-list", "k0s etcd member-list"),
      );
      const listed = Object.entries(members).map(([id, url]) => ({ id, address: new URL(url).hostname }));
      const alive = (
        await run("calling etcd's members", LISTENING, { addresses: listed.map(({ address }) => address) })
      ).split("\n");
      return listed
        .map((member) => ({ ...member, learner: false, healthy: alive.includes(member.address) }))
        .sort((a, b) => a.address.localeCompare(b.address));
    },

    async remove(step, { id: name, address }): Promise<void> {
      await step.confirm();
      // etcd declines membership changes for 5 s after any member connects.
      await run("k0s etcd leave", LEAVE, { name, address }).catch((error: unknown) => {
        throw transient({
          code: "ETCD_ERROR",
          message: messageOf(error),
          next: "check `k0s etcd member-list`, then run the same command again",
        });
      });
    },
  };
}

const SPARE_TOKEN_SECONDS = 300;

function k0sScript(step: Step, file: string, variables: ScriptVariables = {}): string {
  const files = ["scripts/node-network.sh", "scripts/remove-node-files.sh", "k0s/wipe.sh", `k0s/${file}`];
  const paths = files.map((name) => `services/kube/${name}`);
  return renderScript(paths, { ...clusterEnv(step), pod_ranges: [podSubnetOf(step.recipe)], ...variables });
}

/** k0s supplies defaults for the rest. Each host's /etc/hosts resolves the API's name to every master. */
function renderConfig(step: Step, { address }: NodeIdentity): string {
  const spec = {
    api: { address, externalAddress: API_NAME, sans: [address, API_NAME] },
    storage: { type: "etcd", etcd: { peerAddress: address } },
    network: { podCIDR: podSubnetOf(step.recipe) },
    images: { repository: registryAddress(step.registry) },
    telemetry: { enabled: false },
  };
  return stringify({ apiVersion: "k0s.k0sproject.io/v1beta1", kind: "ClusterConfig", metadata: { name: "k0s" }, spec });
}

async function install(step: Step, node: NodeIdentity, asMaster: boolean, token: string): Promise<void> {
  const role = asMaster ? "controller" : "worker";
  const kubelet = [
    `--node-ip=${node.address}`,
    `--hostname-override=${node.name}`,
    `--resolv-conf=${POD_RESOLVER}`,
    `--cgroup-driver=${cgroupDriverOf(step.recipe.env)}`,
  ];
  // A master is also a Node, as with kubeadm, so it reaches pods without konnectivity, whose agents could not resolve
  // the API's name.
  // k0s's endpoint reconciler would put every address of that name behind the Service kubernetes, dead or not.
  const disabled = "--disable-components=konnectivity-server,endpoint-reconciler";
  const controller = ["--config=/etc/k0s/k0s.yaml", "--enable-worker", disabled];
  const text = k0sScript(step, "start.sh", {
    role,
    token,
    config: asMaster ? renderConfig(step, node) : "",
    operation: step.command.operation,
    flags: [
      ...(asMaster ? controller : []),
      `--cri-socket=remote:${node.criSocket}`,
      `--kubelet-extra-args=${kubelet.join(" ")}`,
    ],
  });
  await step.change({
    title: `k0s install ${role}`,
    text,
    next: `fix the cause (see \`journalctl -u k0s${role}\`), then run the same command again`,
  });
}

/** A join token is a gzipped kubeconfig, whose bootstrap token starts with the id. */
async function invalidate(step: Step, gateway: Gateway, token: string): Promise<void> {
  const [, id = ""] = /token: *([a-z0-9]{6})\./.exec(gunzipSync(Buffer.from(token, "base64")).toString()) ?? [];
  const script = { title: "k0s token invalidate", text: renderCode('k0s token invalidate "$id"', { id }) };
  // The join's own outcome matters more, and the token expires anyway.
  await readFromHost(gateway, script).catch(() => step.note("could not invalidate the join token"));
}

export const k0s: ClusterRuntime = {
  start: (step, node) => install(step, node, true, ""),

  async join(step, { gateway }, node, asMaster): Promise<void> {
    const variables = {
      role: asMaster ? "controller" : "worker",
      seconds: step.remainingSeconds + SPARE_TOKEN_SECONDS,
    };
    const text = renderCode('k0s token create "--role=$role" "--expiry=${seconds}s"', variables);
    const token = (await readFromHost(gateway, { title: "k0s token create", text })).trim();
    await revokeAfter(step, install(step, node, asMaster, token), () => invalidate(step, gateway, token));
  },

  // k0s's tokens cannot be looked up again, and they expire soon after the step's deadline.
  tidyAfterJoin: async () => undefined,
  reset: (step) => ({ title: "k0s reset", text: k0sScript(step, "reset.sh") }),
  restartKubelet: () => ({ title: "restarting k0s", text: renderCode('systemctl restart "k0s$(k0s_role)"') }),
  upgrade: (step) => step.change({ title: "replacing k0s", text: k0sScript(step, "upgrade.sh") }),
  etcd: async (gateway) => k0sEtcd(gateway),
};
