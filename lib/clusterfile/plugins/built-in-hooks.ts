import type { Hook } from "../../contracts/generated/slipway/v1/clusterfile.js";
import { scriptSource } from "../../hosts/render-script.js";
import { quote } from "../../shell.js";
import type { Field } from "../field.js";
import { readPhases } from "./phases.js";
import { noScope } from "./scope.js";

/** These hooks run after the apps, unlike in sealer, because the pod network is an app and DNS waits for it. */
const AFTER_LAUNCH = "post-install-host";

const WAIT_FOR_PODS = `kubectl --kubeconfig /etc/kubernetes/admin.conf -n kube-system wait pod \\
  --field-selector status.phase!=Succeeded --for condition=Ready --timeout 15m
`;

const saveSnapshot = (target: string): string => `set -euo pipefail
umask 077
${scriptSource("lib/hosts/scripts/save-snapshot.sh")}target=${quote(target)}
mkdir -p -- "$(dirname -- "$target")"
save_etcd_snapshot "$target"
`;

const SNAPSHOT_PHASES: Record<string, string> = {
  "post-init-host": AFTER_LAUNCH,
  "post-install-host": AFTER_LAUNCH,
  "post-scaleup-host": "post-scaleup",
  "pre-clean-host": "pre-uninstall",
};

function onOneMaster(name: string, phase: string, script: string): Hook {
  return { name, phase, script, ...noScope(), onFirstMaster: phase === AFTER_LAUNCH, inFileOrder: true };
}

export const clusterCheckHook = (name: string): Hook => onOneMaster(name, AFTER_LAUNCH, WAIT_FOR_PODS);

export function etcdHooks(name: string, { action, on }: Record<"action" | "on", Field>): Hook[] {
  const target = on.text();
  if (!target) {
    on.warn(
      "NO_EFFECT",
      "is missing, so no snapshot is taken",
      "give the path for it on the master, or use `slipway backup`",
    );
    return [];
  }
  if (!target.startsWith("/"))
    on.error("INVALID_PATH", "is not an absolute path", "write one such as /var/backups/etcd.db");
  return readPhases(action).flatMap(({ phase }) => {
    const moment = SNAPSHOT_PHASES[phase];
    if (moment) return onOneMaster(name, moment, saveSnapshot(target));
    action.error(
      "UNSUPPORTED_PLUGIN",
      "has a phase at which no snapshot can be taken",
      "write PostInstall, PostJoin or PreClean",
    );
    return [];
  });
}
