import { isMaster, isUnderMaintenance } from "../../../lib/cluster/node-settings.js";
import { failed, messageOf, toFailure } from "../../../lib/errors.js";
import { decodeValue, valueAt, YAML } from "../../../lib/hosts/settings/documents.js";
import { COMPONENTS } from "../../../lib/hosts/settings/readers.js";
import type { SettingsTurn, TurnBaseline } from "../../../lib/hosts/settings/setting.js";
import { handOverVirtualIp } from "../../../lib/steps/hand-over-virtual-ip.js";
import { INPUT } from "../../../lib/steps/inputs.js";
import type { Step, StepOutputs } from "../../../lib/steps/step.js";
import { type ClusterApi, withStepApi } from "../access/cluster-api.js";
import { describeNode, ownNode } from "../cluster/nodes.js";
import { isPodReady, isStatic, podsOn } from "../cluster/pods.js";
import { undoCordon } from "../drain/drain-host.js";
import { findObstacle } from "../proof/prove-network.js";
import {
  type HealthCheck,
  heartbeatWatch,
  nodeFaults,
  reasonsToWait,
  requireHealthAfter,
  requireHealthBefore,
} from "../rollout/health.js";
import { SettingsChange } from "./change-settings.js";

/** The part of the step's time that each wait may take, so that time is left to take the change back. */
const SHARE_OF_DEADLINE = 1 / 4;
const PODS_DO_NOT_START = ["PROBE_NOT_READY", "NODE_NOT_READY"];

/** Gives settings to a host that carries no workload yet, keeps them through a repair or an upgrade, or removes them. */
export async function ensureSettings(step: Step): Promise<StepOutputs> {
  const change = new SettingsChange(step);
  await change.takeBack();
  await change.apply(INPUT.settingsScope.read(step)).catch((error: unknown) => takeBackAfter(step, change, error));
  return change.confirm();
}

/**
 * Waits until the other nodes are healthy, and notes what is wrong with this one already. A later step could not tell
 * those faults from the change's own, since it may be a retry.
 */
export async function beginSettingsTurn(step: Step): Promise<StepOutputs> {
  const turn = INPUT.settingsTurn.read(step);
  const change = new SettingsChange(step);
  await change.takeBack();
  const isOwn = ({ address }: { address: string }): boolean => address === step.host.address;
  const message = "cannot change this node's settings: another node or an etcd member is unhealthy";
  if (turn.disturbs) await requireHealthBefore(step, (api) => reasonsToWait(step, api, isOwn), message);
  const timeoutMs = step.remainingMs * SHARE_OF_DEADLINE;
  // What has just been restarted, by an earlier turn or by taking a change back, must not count as broken before.
  const faults = await requireHealthAfter(step, faultsOf(step, []), "", { timeoutMs: timeoutMs / 2, steadyMs: 0 }).then(
    () => [],
    () => withStepApi(step, faultsOf(step, [])),
  );
  const obstacle = turn.provesPods
    ? await withStepApi(step, (api) => findObstacle(step, api, timeoutMs / 2))
    : undefined;
  for (const fault of [...faults, obstacle?.message ?? ""].filter(Boolean)) step.note(`Before the change: ${fault}.`);
  const marks = await withStepApi(step, (api) => componentMarks(step, api));
  if (turn.drains) await change.markTurn();
  return INPUT.turnBaseline.write({ faults, obstacle: obstacle?.code ?? "", marks });
}

/** Changes a running node's settings, and takes the change back unless the node is then as healthy as it was. */
export async function switchSettings(step: Step): Promise<StepOutputs> {
  const [turn, baseline] = [INPUT.settingsTurn.read(step), INPUT.turnBaseline.read(step)];
  const change = new SettingsChange(step);
  const timeoutMs = step.remainingMs * SHARE_OF_DEADLINE;
  // An interrupted turn may have drained the node, even if this one does not. Other operations lift their own cordons.
  const uncordon = (): Promise<void> =>
    withStepApi(step, async (api) => {
      const node = describeNode(await ownNode(step, api));
      if (!node.inTurn && !isUnderMaintenance(node)) await undoCordon(step, api);
    });
  if (turn.restarts.some((name) => ["kube-apiserver", "docker"].includes(name))) await handOverVirtualIp(step);
  try {
    await change.installConfigs(turn);
    await change.apply("all");
    await change.requireLogin();
    await requireNoNewFault(step, turn, baseline, timeoutMs);
    await withStepApi(step, (api) => requireKubeletHas(step, api, change.kubeletEntries));
  } catch (error) {
    await takeBackAfter(step, change, error, async () => {
      const message = "the node is still not healthy with its previous settings";
      await requireHealthAfter(step, faultsOf(step, baseline.faults), message, { timeoutMs });
      await uncordon();
    });
  }
  const outputs = await change.confirm(turn.configs);
  await uncordon();
  return outputs;
}

/** Always throws. After a lost connection the step is tried again, or else the host takes the change back by itself. */
async function takeBackAfter(
  step: Step,
  change: SettingsChange,
  error: unknown,
  recover?: () => Promise<void>,
): Promise<never> {
  const { kind, problems } = toFailure(error);
  if (kind === "FAILURE_KIND_TRANSIENT" || step.signal.aborted) throw error;
  const aftermath = await change
    .takeBack()
    .then(recover)
    .then(() => [])
    .catch((cause: unknown) => toFailure(cause).problems);
  const outcome = aftermath.length === 0 ? "; the host has its previous settings" : "";
  const next = "correct the Clusterfile or the host, then run the same command again";
  const explained = problems.map((each) => ({
    ...each,
    code: each.code === "SETTING_HAS_NO_EFFECT" ? each.code : "SETTING_TAKEN_BACK",
    message: each.message + outcome,
    next: each.code === "SETTING_HAS_NO_EFFECT" ? each.next : next,
  }));
  throw failed(...explained, ...aftermath);
}

const faultsOf =
  (step: Step, excused: string[]): HealthCheck =>
  async (api) =>
    (await nodeFaults(step, api, await ownNode(step, api), [])).filter((fault) => !excused.includes(fault));

/** Identifies the ready pod of each control-plane component on the node, by the label that a restart changes. */
async function componentMarks(step: Step, api: ClusterApi): Promise<TurnBaseline["marks"]> {
  if (!isMaster(step.host)) return {};
  const pods = await podsOn(api, describeNode(await ownNode(step, api)).name);
  const labels = pods.filter((pod) => isStatic(pod) && isPodReady(pod)).map(({ metadata }) => metadata?.labels ?? {});
  return Object.fromEntries(labels.map((each) => [each.component, each["slipway.io/renewed"] ?? ""]));
}

async function requireNoNewFault(
  step: Step,
  turn: SettingsTurn,
  baseline: TurnBaseline,
  timeoutMs: number,
): Promise<void> {
  const hasReported = heartbeatWatch();
  const awaitsKubelet = turn.restarts.includes("kubelet") && !baseline.faults.includes("the Node is not Ready");
  const components = turn.restarts.filter((name) => isMaster(step.host) && Object.values(COMPONENTS).includes(name));
  const check: HealthCheck = async (api) => {
    const { name } = describeNode(await ownNode(step, api));
    const marks = components.length > 0 ? await componentMarks(step, api) : {};
    const isOld = (component: string): boolean => [undefined, baseline.marks[component]].includes(marks[component]);
    return [
      ...(awaitsKubelet && !(await hasReported(api, name)) ? ["the kubelet has not reported since its restart"] : []),
      ...components.filter(isOld).map((component) => `${component} has not become ready since its restart`),
      ...(await faultsOf(step, baseline.faults)(api)),
    ];
  };
  await requireHealthAfter(step, check, "the node is not healthy with its new settings", {
    timeoutMs,
    ...(!turn.disturbs && { steadyMs: 0 }),
  });
  if (!turn.provesPods || PODS_DO_NOT_START.includes(baseline.obstacle)) return;
  const obstacle = await withStepApi(step, (api) => findObstacle(step, api, timeoutMs / 2));
  if (obstacle && (!baseline.obstacle || PODS_DO_NOT_START.includes(obstacle.code)))
    throw failed({ ...obstacle, message: `with the new settings, ${obstacle.message}` });
}

/** A flag overrides the kubelet's file, and the kubelet ignores a field that its version lacks. */
async function requireKubeletHas(
  step: Step,
  api: ClusterApi,
  entries: SettingsChange["kubeletEntries"],
): Promise<void> {
  if (entries.length === 0) return;
  const { name } = describeNode(await ownNode(step, api));
  // The kubelet has no such page if its debugging handlers are off.
  const page = await api.core.connectGetNodeProxyWithPath({ name, path: "configz" }).catch((error: unknown) => {
    step.note(`The kubelet's /configz cannot be read, so its settings are not compared: ${messageOf(error)}`);
    return undefined;
  });
  if (!page) return;
  const running = YAML.parse(typeof page === "string" ? page : JSON.stringify(page));
  const problems = entries.flatMap(({ path, text }) => {
    const [wanted, actual] = [decodeValue(YAML, text), valueAt(running, ["kubeletconfig", ...path])];
    // The page leaves out empty values, and spells durations and quantities in its own way.
    const isEmpty = !wanted || /^(0s?|)$/.test(String(wanted));
    const differs =
      actual === undefined
        ? !isEmpty
        : typeof wanted !== "object" && !/^\d.*\D/.test(String(wanted)) && String(actual) !== String(wanted);
    if (!differs) return [];
    const what = actual === undefined ? "ignores" : `runs with ${JSON.stringify(actual)} for`;
    const next =
      "remove the kubelet's flag or drop-in for it; a field that this version of Kubernetes lacks has to wait for an upgrade";
    return { code: "SETTING_HAS_NO_EFFECT", message: `the kubelet ${what} hostConfig.kubelet.${path.join(".")}`, next };
  });
  if (problems.length > 0) throw failed(...problems);
}
