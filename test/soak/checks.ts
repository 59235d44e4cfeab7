// What must hold after every round. All but the audit trail and `status` is read without Slipway.
import { expect, vi } from "vitest";
import { CURL } from "../support/lab-registry.js";
import { HOSTS, membersOf } from "./rounds.js";
import { HOOK_PHASES } from "./soaked-cluster.js";

// A host that was struck after its last step may still be coming back, and a crashed pod restarts within five minutes.
export const onceSettled = (check) => vi.waitFor(check, { timeout: 360_000, interval: 2_000 });

const SETTINGS =
  "cat /etc/soak.conf /proc/sys/net/ipv4/tcp_keepalive_time /var/lib/sealer/data/lab/rootfs/etc/revision";
const LEFTOVERS =
  "ls -d /etc/kubernetes/{pki/*,*.conf} /var/lib/etcd/member /etc/soak.conf 2>/dev/null; pgrep -l '^kube'; true";

export async function expectAsWished({ lab }, wish) {
  const { masters, kubernetes, image, hostConfig, flag, app } = wish;
  const members = membersOf(wish);
  await lab.expectReadyNodes(...members);
  await lab.expectEtcdMembers(...masters.toSorted());
  // A cordoned node has a suffix here.
  expect(await lab.versions()).toEqual(Object.fromEntries(members.map((host) => [`host${host}`, `v${kubernetes}`])));
  expect(await lab.kubectl("get", "configmap", "shop", "-o", "jsonpath={.data.revision}")).toBe(String(app));
  for (const host of HOSTS) {
    if (!members.includes(host)) {
      expect(await lab.onHost(host, LEFTOVERS), `host${host} has left`).toBe("");
      continue;
    }
    const printed = await lab.onHost(
      host,
      `${SETTINGS}; echo; curl -fsS -m 5 http://${lab.address(host)}:30080; pgrep -ax kube-apiserver | grep -o 'event-ttl=[^ ]*'; true`,
    );
    const ofApiServer = masters.includes(host) ? `event-ttl=${60 + flag}m\n` : "";
    expect(printed, `host${host}`).toBe(`${hostConfig}\n${600 + hostConfig}\n${image}\nok\n${ofApiServer}`);
    const { kubeletconfig } = JSON.parse(await lab.kubectl("get", "--raw", `/api/v1/nodes/host${host}/proxy/configz`));
    expect(kubeletconfig.maxPods, `host${host}`).toBe(100 + hostConfig);
  }
}

export async function expectNoLostWrite(cluster, { masters }) {
  const { lab, pushed, dropped } = cluster;
  const written = cluster.acknowledged().length;
  await onceSettled(() => expect(cluster.acknowledged().length, "the API takes writes").toBeGreaterThan(written));
  const due = cluster.acknowledged().filter((name) => !dropped.has(name));
  const { items } = JSON.parse(
    await onceSettled(() => lab.kubectl("get", "--raw", "/api/v1/namespaces/ledger/secrets")),
  );
  const stored = new Set(items.map(({ data }) => atob(data.name)));
  expect(
    due.filter((name) => !stored.has(name)),
    "acknowledged Secrets that are lost",
  ).toEqual([]);

  for (const master of masters) {
    const script = `set -euo pipefail
      get() { ${CURL} -m 20 "https://${lab.address(master)}:5000/v2/soak/pushed/$1"; }
      for tag in ${[...pushed.keys()].join(" ")}; do
        manifest=$(get "manifests/$tag")
        for blob in $(grep -o 'sha256:[0-9a-f]*' <<<"$manifest"); do [ "$(get "blobs/$blob" | sha256sum)" = "\${blob#*:}  -" ]; done
        echo "sha256:$(printf %s "$manifest" | sha256sum | cut -c-64)"
      done`;
    const served = await onceSettled(() => lab.onHost(master, script));
    expect(served.split("\n").slice(0, -1), `the replica of host${master}`).toEqual([...pushed.values()]);
  }
}

export function expectWholeAudit(events) {
  for (const operation of new Set(events.filter(({ data }) => data.sequence).map(({ data }) => data.operation))) {
    const own = events.filter(({ data }) => data.operation === operation && data.sequence);
    expect(own.map(({ data }) => Number(data.sequence))).toEqual(own.map((_, index) => index + 1));
    expect(own.at(-1).type, `the last event of ${operation}`).toBe("io.slipway.ended");
  }
}

/** A hook may begin again only after the audit trail has told of its failure, or of its host's rollback. */
export async function expectHooksOnce({ lab }, { before, after }, events) {
  for (const host of HOSTS) {
    const log = (await lab.onHost(host, "cat /var/log/hooks.log; : >/var/log/hooks.log")).split("\n");
    const told = (type, phase) =>
      events.filter(
        (event) =>
          event.type === `io.slipway.${type}` &&
          event.data.host === lab.address(host) &&
          (!phase || event.data.phase === phase),
      );
    const [was, is] = [before, after].map((wish) => membersOf(wish).includes(host));
    const due = [
      ...(is && !was ? HOOK_PHASES.onJoining : []),
      ...(was && !is ? HOOK_PHASES.onLeaving : []),
      ...(before.image !== after.image && is ? ["upgrade-host"] : []),
    ];
    for (const phase of Object.values(HOOK_PHASES).flat()) {
      const count = (word) => log.filter((line) => line === `${word} ${phase}`).length;
      const attempts = HOOK_PHASES.perOperation.includes(phase)
        ? new Set(told("step-started", phase).map(({ data }) => data.operation)).size
        : Number(due.includes(phase)) + told("rolled-back").length;
      expect(count("begin"), `how often ${phase} began on host${host}`).toBeLessThanOrEqual(
        attempts + told("step-failed", phase).length,
      );
      if (due.includes(phase)) expect(count("end"), `how often ${phase} ended on host${host}`).toBeGreaterThan(0);
    }
  }
}

export function expectNoSecret({ secrets }, textsByPlace) {
  const shapes = { ...secrets, "a private key": "PRIVATE KEY-----\n", "a key in a kubeconfig": "client-key-data: LS0" };
  const shown = Object.entries(textsByPlace).flatMap(([place, text]) =>
    Object.entries(shapes).flatMap(([name, shape]) =>
      text.replaceAll("\\n", "\n").includes(shape) ? `${name} in ${place}` : [],
    ),
  );
  expect(shown).toEqual([]);
}

export async function expectStatusAgrees(cluster, wish) {
  const { problems, drift, hosts } = await cluster.json("status");
  expect({ problems, drift }).toEqual({ problems: [], drift: [] });
  const states = membersOf(wish).map((host) => [cluster.lab.address(host), "ready"]);
  expect(Object.fromEntries(hosts.map(({ address, state }) => [address, state]))).toEqual(Object.fromEntries(states));
}
