import { Readable } from "node:stream";
import { tunnelRequestCodec } from "../../lib/contracts/codecs.js";
import { locateAge } from "../../lib/download/locate-age.js";
import * as calls from "../../lib/service/calls.js";
import { acceptLinks, answerCalls, answerDownloads, answerUploads } from "../../lib/service/link-calls.js";
import type { RunningService, ServiceContext } from "../../lib/service/service-context.js";
import type { ScriptRunner } from "../../lib/steps/step.js";
import { type StepHandlers, StepWorker } from "../../lib/steps/step-worker.js";
import { checkPorts, makeSelinuxPermissive, openFirewalls, restoreDefences } from "./firewall/steps.js";
import { lockMasterOverSsh } from "./observe/cluster-lock.js";
import { observeHostOverSsh } from "./observe/observe-host.js";
import { probeHostOverSsh } from "./observe/probe-host.js";
import { resolveNamesHere } from "./observe/resolve-names.js";
import { ConnectionPool } from "./ssh/connection-pool.js";
import { openTunnel } from "./ssh/open-tunnel.js";
import { pipeScriptsOverSsh, runScriptOverSsh, streamOutputOverSsh } from "./ssh/run-script.js";
import { ensureApiProxy, removeApiProxy } from "./steps/api-proxy.js";
import { saveBackup, sendRegistryBackup, sendSnapshot } from "./steps/backup.js";
import { ensureContainerRuntime, removeContainerRuntime } from "./steps/container-runtime.js";
import { copyFile } from "./steps/copy-file.js";
import { runHooks } from "./steps/hooks.js";
import { checkName, ensureHostAliases, ensureHostname, removeHostAliases } from "./steps/host-names.js";
import { rebootHost, runMaintenance } from "./steps/maintain.js";
import { markHost, preflight, releaseHost, saveLogs } from "./steps/ownership.js";
import { fitContainerd, retireBalancer, retireNames, retireRegistry } from "./steps/predecessor.js";
import {
  ensureRootfs,
  noteConfigs,
  removeRootfs,
  sendAppFiles,
  sendRegistryFiles,
  writeRootfsFiles,
} from "./steps/rootfs.js";
import { ensureSnapshotTimer } from "./steps/snapshot-timer.js";
import { checkVirtualIp, ensureVirtualIp } from "./steps/virtual-ip.js";
import { LayerExchange } from "./transfer/layer-exchange.js";

export async function startHostAgent(context: ServiceContext): Promise<RunningService> {
  const connections = new ConnectionPool(context);
  const exchange = new LayerExchange(connections);
  const run: ScriptRunner = (pool, request) => runScriptOverSsh(connections, pool, request);
  const handlers: StepHandlers<"host-agent"> = {
    preflight: (step) => preflight(step, run),
    "host-aliases": ensureHostAliases,
    rootfs: (step) => ensureRootfs(step, exchange),
    "rootfs-files": (step) => writeRootfsFiles(step),
    "note-configs": noteConfigs,
    "app-files": (step) => sendAppFiles(step, connections),
    hostname: ensureHostname,
    "check-name": checkName,
    firewall: openFirewalls,
    "check-ports": (step) => checkPorts(step, run),
    selinux: makeSelinuxPermissive,
    "restore-defences": restoreDefences,
    "registry-files": (step) => sendRegistryFiles(step, connections),
    "send-snapshot": (step) => sendSnapshot(step, connections),
    "container-runtime": ensureContainerRuntime,
    "api-proxy": ensureApiProxy,
    "remove-api-proxy": removeApiProxy,
    "fit-containerd": fitContainerd,
    "retire-names": retireNames,
    "retire-balancer": retireBalancer,
    "retire-registry": retireRegistry,
    "remove-container-runtime": removeContainerRuntime,
    "remove-host-aliases": removeHostAliases,
    "remove-rootfs": removeRootfs,
    "release-host": releaseHost,
    backup: (step) => saveBackup(step, connections),
    "mark-host": markHost,
    "save-logs": saveLogs,
    "send-registry": (step) => sendRegistryBackup(step, connections),
    "snapshot-timer": (step) => ensureSnapshotTimer(step, connections),
    "virtual-ip": ensureVirtualIp,
    "check-virtual-ip": checkVirtualIp,
    copy: (step) => copyFile(step, connections),
    maintain: runMaintenance,
    reboot: rebootHost,
    "pre-install": runHooks,
    "post-install": runHooks,
    "pre-scaleup": runHooks,
    "post-scaleup": runHooks,
    "pre-uninstall": runHooks,
    "post-uninstall": runHooks,
    "pre-init-host": runHooks,
    "post-init-host": runHooks,
    "pre-clean-host": runHooks,
    "post-clean-host": runHooks,
    "pre-rootfs-host": runHooks,
    "pre-kubeadm-init-host": runHooks,
    "pre-kubeadm-join-host": runHooks,
    "post-install-host": runHooks,
    "post-scaleup-host": runHooks,
    "upgrade-host": runHooks,
    upgrade: runHooks,
    rollback: runHooks,
  };

  answerCalls(context, calls.runScript, run);
  answerUploads(context, calls.feedScript, (pool, request, content) =>
    runScriptOverSsh(connections, pool, request, { input: async () => Readable.from(content) }),
  );
  answerCalls(context, calls.prepareAge, async (_pool, { architectures }) => {
    for (const architecture of architectures) await locateAge(architecture);
    return {};
  });
  answerCalls(context, calls.pipeScripts, (pool, request) => pipeScriptsOverSsh(connections, pool, request));
  answerDownloads(context, calls.downloadOutput, (pool, request) => streamOutputOverSsh(connections, pool, request));
  answerCalls(context, calls.observeHost, (pool, host) => observeHostOverSsh(run, pool, host));
  answerCalls(context, calls.probeHost, (pool, request) => probeHostOverSsh(run, pool, request));
  answerCalls(context, calls.resolveNames, (_pool, query) => resolveNamesHere(query));
  answerCalls(context, calls.lockMaster, (pool, request) => lockMasterOverSsh(run, pool, request));
  for (const pool of context.settings.pools) {
    acceptLinks(context, pool, calls.tunnel, (link, body) =>
      openTunnel(connections, pool, tunnelRequestCodec.decode(body), link),
    );
  }
  const worker = new StepWorker(context, "host-agent", handlers, run);
  await worker.start();
  return { isReady: worker.isReady, drain: () => worker.drain(), close: async () => connections.close() };
}
