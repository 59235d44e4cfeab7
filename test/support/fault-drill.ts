import { expect, vi } from "vitest";
import { eventually, hook, SLIPWAY } from "./real-lab.js";

const HOOKS = ["install", "scaleup", "init-host", "clean-host"].flatMap((phase) => [`pre-${phase}`, `post-${phase}`]);
const COMMANDS_AT_MOST = 3;

const JOINING = [
  "preflight",
  "host-aliases",
  "rootfs",
  "pre-init-host",
  "container-runtime",
  "registry-client",
  "api-proxy",
];
const LEAVING = [
  "drain",
  "pre-clean-host",
  "reset",
  "remove-registry-client",
  "remove-container-runtime",
  "post-clean-host",
];
// kubeadm is named more than once, since most can go wrong there.
const joining = (host, kubeadm, ...more) =>
  [...JOINING, ...Array(4).fill(kubeadm), "post-init-host", "node-settings", ...more].map((phase) => ({ host, phase }));
const leaving = (host, ...more) => [...LEAVING, ...more].map((phase) => ({ host, phase }));

/** One cluster's growth and shrinking on four hosts, with the steps at which a fault may strike. */
export const WORKFLOWS = {
  install: {
    ...{ masters: [1], nodes: [2], added: [1, 2] },
    moments: [...joining(1, "init", "registry", "apps"), ...joining(2, "join-worker")],
  },
  "scale-up": {
    ...{ masters: [1, 3], nodes: [2, 4], added: [3, 4] },
    moments: [
      ...joining(3, "join-master", "registry"),
      ...joining(4, "join-worker"),
      { host: 1, phase: "pre-scaleup" },
    ],
  },
  "scale-down": {
    ...{ masters: [3], nodes: [2], removed: [1, 4] },
    moments: [...leaving(1, "leave-etcd", "leave-etcd", "delete-node"), ...leaving(4), { host: 3, phase: "api-proxy" }],
  },
};

/** The masters of a new cluster join in two halves. */
export const FOUNDING = {
  masters: [1, 3],
  nodes: [2],
  added: [1, 2, 3],
  moments: joining(3, "register-master", "join-master"),
};

/** Runs a workflow with a fault in it, and checks from outside that it ends in the cluster that was asked for. */
export class FaultDrill {
  constructor(lab, services, workflows = WORKFLOWS) {
    Object.assign(this, { lab, services, workflows });
  }

  fileFor({ masters, nodes }) {
    const { lab } = this;
    const hosts = [
      { ips: lab.addresses(...masters), roles: ["master"] },
      { ips: lab.addresses(...nodes), roles: ["node"] },
    ];
    // They last long enough to be struck in the middle.
    const script = (phase) => `echo ${phase} >>/var/log/hooks.log; sleep 1.5; echo ${phase} >>/var/log/hooks-done.log`;
    return lab.clusterfile({ hosts }, ...HOOKS.map((phase) => hook(phase, phase, script(phase))));
  }

  commandFor(workflow) {
    const { address } = this.lab;
    const file = this.fileFor(this.workflows[workflow]);
    return {
      install: ["apply", "-f", file],
      "scale-up": ["scale-up", "--masters", address(3), "--nodes", address(4)],
      "scale-down": ["scale-down", "--masters", address(1), "--nodes", address(4)],
    }[workflow];
  }

  /** Gives the operations that it took, as the CLI reported them. */
  async run(workflow, fault, random, chosen) {
    const { lab, services } = this;
    const moments = this.workflows[workflow].moments.filter(({ phase }) => fault.phases?.test(phase) ?? true);
    const { host, phase } = chosen ?? random.pick(moments);
    const longestWaitMs = /^(init|join|register)/.test(phase) ? 15_000 : 1_500;
    const waitMs = chosen?.waitMs ?? (fault.atOnce ? 0 : random.below(longestWaitMs));
    const flags = fault.embedded ? [] : services.flags;
    const argv = [...SLIPWAY, ...flags, ...this.commandFor(workflow), "--yes", "--json"];
    await Promise.all(
      [1, 2, 3, 4].map((each) => lab.onHost(each, ": >/var/log/hooks.log; : >/var/log/hooks-done.log")),
    );
    await fault.prepare?.({ lab, host, workflow });

    let command = lab.daemon(argv);
    const shows = (word) => command.stderr.includes(`${lab.address(host)} ${phase}: ${word}`);
    const soon = (check, timeout) => vi.waitUntil(check, { timeout, interval: 10 });
    await soon(() => shows("started") || command.child.exitCode !== null, 300_000);
    if (waitMs > 0) await soon(() => shows("done"), waitMs).catch(() => undefined);
    expect(command.stderr).toContain(`${lab.address(host)} ${phase}: started`);
    expect(command.stderr).not.toMatch(/operation (succeeded|failed)/);
    await fault.strike({ lab, services, command, host, workflow, random });

    const results = [];
    let transcript = "";
    for (let count = 1; ; count++) {
      const [code] = await command.ended;
      transcript += command.stderr;
      if (command.stdout) results.push(JSON.parse(command.stdout));
      if (code === 0) break;
      const isExpected = fault.mayFail ? count < COMMANDS_AT_MOST : fault.killsCommand && count === 1;
      expect(isExpected, transcript.slice(-12_000)).toBeTruthy();
      if (count === 1) await fault.clear?.({ lab, host, workflow });
      command = lab.daemon(argv);
    }
    const causes = results.flatMap(({ problems = [] }) => problems.map(({ code }) => code));
    console.log(`at ${phase} on host${host}, after ${waitMs} ms: ${results.length} operation(s) ${causes.join(" ")}`);
    if (fault.failsWith) expect(causes, transcript).toContain(fault.failsWith);
    if (!fault.mayFail) expect(new Set(transcript.match(/^Operation \w+$/gm)).size).toBe(1);
    await this.expectCluster(this.workflows[workflow], flags);
    await this.expectHooks(workflow, results);
    await this.expectWholeAudit(results, flags);
    return results;
  }

  async expectCluster({ masters, nodes, removed = [] }, flags) {
    const { lab } = this;
    await lab.useMaster(masters[0]);
    // A host that was struck after its last step may still be coming back.
    await eventually(async () => {
      await lab.expectReadyNodes(...masters, ...nodes);
      await lab.expectEtcdMembers(...masters);
    });
    expect(Object.values(await lab.nodes()).filter(({ spec }) => spec.unschedulable)).toEqual([]);
    await eventually(() => lab.expectAsBefore(...removed));
    expect((await lab.json(...flags, "plan", "-f", this.fileFor({ masters, nodes }))).changes).toEqual([]);
  }

  /** Once for each attempt: a rollback starts a new one, and so does a reboot in mid-hook, which must be reported. */
  async expectHooks(workflow, results) {
    const { lab } = this;
    const { added = [], removed = [] } = this.workflows[workflow];
    const clusterHooks = { install: ["pre-install", "post-install"], "scale-up": ["pre-scaleup", "post-scaleup"] };
    for (const host of [1, 2, 3, 4]) {
      const read = async (file) => (await lab.onHost(host, `cat /var/log/${file}.log`)).split("\n");
      const [begun, done] = [await read("hooks"), await read("hooks-done")];
      const outcomes = results.flatMap(({ hosts = [] }) =>
        hosts.filter(({ address }) => address === lab.address(host)),
      );
      const due = [
        ...(added.includes(host) ? ["pre-init-host", "post-init-host"] : []),
        ...(removed.includes(host) ? ["pre-clean-host", "post-clean-host"] : []),
        ...((host === 1 && clusterHooks[workflow]) || []),
      ];
      for (const phase of HOOKS) {
        const count = (lines) => lines.filter((line) => line === phase).length;
        const unknown = outcomes.filter(
          ({ problem }) => problem?.code === "OUTCOME_UNKNOWN" && problem.phase === phase,
        );
        const again = outcomes.filter((outcome) => outcome.rolledBack || unknown.includes(outcome)).length;
        // Every further operation that adds a host is a scale-up.
        const further = host === 1 && phase.endsWith("scaleup") ? results.length - 1 : again;
        const least = Number(due.includes(phase));
        const what = `${phase} on host${host}`;
        expect(count(done), what).toBeGreaterThanOrEqual(least);
        expect(count(begun), what).toBeLessThanOrEqual(least + further);
        expect(count(begun) - count(done), `${what}, cut off`).toBeLessThanOrEqual(unknown.length);
      }
    }
  }

  async expectWholeAudit(results, flags) {
    for (const { id } of results.filter((result) => result.id)) {
      const events = await this.lab.json(...flags, "audit", "--operation", id);
      expect(events.map(({ data }) => data.sequence)).toEqual(events.map((_, index) => index + 1));
      expect(events.at(-1).type).toBe("io.slipway.ended");
    }
  }
}
