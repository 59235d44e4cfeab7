import type { Hook } from "../../contracts/generated/slipway/v1/clusterfile.js";
import { quote } from "../../shell/quote.js";
import type { Field } from "../field.js";
import { readPhases } from "./phases.js";
import { noScope } from "./scope.js";

/** After the apps, not before them as in sealer: the pod network is one of them, and DNS waits for it. */
const AFTER_LAUNCH = "post-install-host";

const WAIT_FOR_PODS = `kubectl --kubeconfig /etc/kubernetes/admin.conf -n kube-system wait pod \\
  --field-selector status.phase!=Succeeded --for condition=Ready --timeout 15m
`;

// Through etcd's JSON gateway, since few images have etcdctl.
const SAVE_SNAPSHOT = `set -euo pipefail
umask 077
pki=/etc/kubernetes/pki/etcd
mkdir -p -- "$(dirname -- "$target")"
curl -sSfg --noproxy '*' --cacert $pki/ca.crt --cert $pki/healthcheck-client.crt --key $pki/healthcheck-client.key -d '{}' \\
  https://localhost:2379/v3/maintenance/snapshot | sed -n 's/.*"blob":"\\([^"]*\\)".*/\\1/p' | base64 -d >"$target.new"
[ "$(head -c -32 -- "$target.new" | sha256sum | cut -c1-64)" = "$(tail -c 32 -- "$target.new" | od -An -tx1 -v | tr -d ' \\n')" ] ||
  { echo "the snapshot does not match its checksum" >&2; exit 1; }
mv -fT -- "$target.new" "$target"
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
    if (moment) return onOneMaster(name, moment, `target=${quote(target)}\n${SAVE_SNAPSHOT}`);
    action.error(
      "UNSUPPORTED_PLUGIN",
      "has a phase at which no snapshot can be taken",
      "write PostInstall, PostJoin or PreClean",
    );
    return [];
  });
}
