import { afterAll, afterEach, beforeAll, expect, test } from "vitest";
import { parseAllDocuments } from "yaml";
import { reboot } from "../support/host-defences.js";
import { inOrder } from "../support/in-order.js";
import { describeInLab, RealLab, SLIPWAY } from "../support/real-lab.js";
import { DEADLINE, MASTER, MASTER_WAIVER, patiently, SLOW, VM } from "../support/vm-cluster.js";

const BUSYBOX = "sea.hub:5000/library/busybox:lab";
const LIMIT_BYTES = 32 * 2 ** 20;

const CONTAINERD_IS_PLACED = "until [ -e /opt/slipway-image/containerd/bin/containerd ]; do sleep 0.5; done";
// Holds kubeadm once it has started the kubelet, and returns when the kubelet has pulled kube-proxy's image. kubeadm's
// files and that image's are then too new for the kernel to have written them out by itself.
const HOLD_JOIN = `
  until [ -e /var/lib/kubelet/kubeadm-flags.env ] && pgrep -x kubelet >/dev/null; do sleep 0.5; done
  pkill -STOP -x kubeadm
  pgrep -ax kubeadm; echo ---; cat /etc/kubernetes/kubeadm.yaml
  grep -qm1 'PullImage.*kube-proxy.*returns image' <(journalctl --follow --lines all --output cat --unit containerd)
  test ! -e /var/lib/slipway/joined`;
const WRITE_CANARIES = "echo content >/root/unsynced; echo content >/root/synced; sync -d /root/synced";

const DESCRIBE_VM = `systemctl --failed --no-legend; cat /proc/swaps; dmesg | tail -n 20
  journalctl --no-pager -o cat -u kubelet -u containerd -u 'slipway-*' | grep -E '^E|level=(error|fatal)' | tail -n 30 | cut -c1-400
  tail -n 8 /var/lib/slipway/steps/*/*/log /var/log/pods/*/*/*.log | cut -c1-300`;

describeInLab("a VM as a worker of a namespace master", () => {
  const lab = new RealLab();
  let swapBefore: string;
  const onVm = (script: string) => lab.onHost(VM, script);
  const readSwap = () => onVm("swapon --noheadings --show=NAME,TYPE,SIZE");
  const apply = () => ["apply", "-f", lab.fileOf([MASTER], [VM], {}, MASTER_WAIVER), "--yes", ...DEADLINE];

  beforeAll(async () => {
    await lab.up(["debian13", "vm"], ["--for-vms"]);
    await onVm("systemctl is-system-running --wait");
    await lab.takeAsBare([VM]);
    await lab.json("apply", "-f", lab.fileOf([MASTER], [], {}, MASTER_WAIVER), "--yes", ...DEADLINE);
    await lab.useMaster(MASTER);
  }, SLOW.timeout);
  afterAll(() => lab.down());
  inOrder();
  afterEach(async ({ task }) => {
    if (task.result?.state !== "fail" || task.result.errors?.[0]?.message.startsWith("not run")) return;
    console.error(await lab.kubectl("get", "pods,nodes", "-A", "-o", "wide", "--request-timeout=10s").catch(String));
    console.error(await onVm(DESCRIBE_VM).catch(String));
  });

  test("the VM has cgroup v2, AppArmor, a swap partition, and modules that are not loaded yet", async () => {
    expect(await onVm("stat -fc %T /sys/fs/cgroup; aa-enabled")).toBe("cgroup2fs\nYes\n");
    swapBefore = await readSwap();
    expect(swapBefore).toMatch(/^\/dev\/vda2 +partition +512M\n$/);
    expect(await onVm("modprobe --dry-run --verbose --all overlay br_netfilter")).toMatch(
      /overlay\.ko.*br_netfilter\.ko/s,
    );
  });

  /** Cuts the power when `moment` ends on the VM, and brings it back once `apply` has failed. Returns what it printed. */
  async function cutPowerDuringApply(moment: string): Promise<string> {
    // By default the command would wait five minutes for the VM, and then carry on by itself.
    const command = lab.daemon([...SLIPWAY, ...apply()], { SLIPWAY_RETRY_SECONDS: "20" });
    const endsEarly = command.ended.then(() => expect.unreachable(`apply ended too early:\n${command.stderr}`));
    const printed = await Promise.race([onVm(`set -e\n${moment}\n${WRITE_CANARIES}`), endsEarly]);
    await lab.power("stop", VM);
    expect(await command.ended, command.stderr).toEqual([1, null]);
    await lab.power("start", VM);
    expect(await onVm("cd /root; grep -c content synced unsynced; rm synced unsynced")).toBe("synced:1\nunsynced:0\n");
    return printed;
  }

  test("a power cut while containerd is installed loses unsynced writes, and apply fails", SLOW, async () => {
    await cutPowerDuringApply(CONTAINERD_IS_PLACED);
  });

  test("the same command reaches kubeadm join, with all its checks on, and loses power there", SLOW, async () => {
    const held = await cutPowerDuringApply(HOLD_JOIN);
    const [command, ...documents] = parseAllDocuments(held).map((document) => document.toJS());
    expect(command).toMatch(/^\d+ kubeadm join /);
    expect(command).not.toContain("--ignore-preflight-errors");
    const join = documents.find((document) => document?.kind === "JoinConfiguration");
    expect([join.nodeRegistration.ignorePreflightErrors ?? [], join.skipPhases ?? []]).toEqual([[], []]);
  });

  test("the same command then finishes the join", SLOW, async () => {
    await lab.succeeds(lab.slipway(...apply()));
    await lab.expectReadyNodes(MASTER, VM);
    expect(await lab.json("status")).toMatchObject({ problems: [], drift: [] });
    // No file that the power cut emptied has been taken for one that the owner edited.
    expect(await onVm("ls -R /var/lib/slipway-edited 2>/dev/null || true")).toBe("");
  });

  test("the node has its modules loaded, its swap off, and the kubelet's own eviction thresholds", async () => {
    expect(await onVm("lsmod | grep -cE '^(overlay|br_netfilter) '")).toBe("2\n");
    expect(await readSwap()).toBe("");
    const { kubeletconfig } = JSON.parse(await lab.kubectl("get", "--raw", `/api/v1/nodes/host${VM}/proxy/configz`));
    expect(kubeletconfig.evictionHard).toMatchObject({ "memory.available": "100Mi", "nodefs.available": "10%" });
  });

  test("a pod is confined by AppArmor, and is killed when it passes its memory limit", SLOW, async () => {
    const grow =
      "cat /proc/self/attr/current /sys/fs/cgroup/memory.max; exec dd if=/dev/zero of=/dev/null bs=128M count=1";
    const container = { name: "main", image: BUSYBOX, command: ["sh", "-c", grow] };
    const containers = [{ ...container, resources: { limits: { memory: String(LIMIT_BYTES) } } }];
    const spec = { nodeName: `host${VM}`, restartPolicy: "Never", containers };
    await lab.create({ apiVersion: "v1", kind: "Pod", metadata: { name: "greedy" }, spec });
    const state = async () => (await lab.pods())[0].status.containerStatuses[0].state;
    await patiently(async () => expect(await state()).toHaveProperty("terminated"));
    // The kernel is asked for the reason, since containerd can miss it (containerd/containerd#8893).
    expect((await state()).terminated.exitCode).toBe(137);
    expect(await onVm("dmesg")).toMatch(/Memory cgroup out of memory: Killed process \d+ \(dd\)/);
    expect(await lab.kubectl("logs", "greedy")).toBe(`cri-containerd.apparmor.d (enforce)\n${LIMIT_BYTES}\n`);
  });

  test("delete gives the VM its swap back, also after a power cut, and leaves it as it was found", SLOW, async () => {
    await lab.json("delete", "--yes", ...DEADLINE);
    expect(await readSwap()).toBe(swapBefore);
    await lab.expectAsBefore(VM);
    await reboot(lab, VM);
    expect(await readSwap()).toBe(swapBefore);
  });
});
