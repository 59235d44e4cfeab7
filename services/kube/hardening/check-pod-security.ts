import { EXEMPT_NAMESPACES, POD_SECURITY_LABEL } from "../../../lib/cluster/hardening.js";
import { failed } from "../../../lib/errors.js";
import { renderCode } from "../../../lib/hosts/render-script.js";
import type { Step } from "../../../lib/steps/step.js";

// The API server judges a namespace's pods when its level is raised, even in a dry run, and answers with warnings.
const DRY_RUN = `cache=$(mktemp -d)
trap 'rm -rf "$cache"' EXIT
printed=$(kubectl --kubeconfig /etc/kubernetes/admin.conf --cache-dir "$cache" label namespaces --dry-run=server \\
  --selector "$selector" "$label=restricted" 2>&1) || fail "$printed"
sed -n 's/^Warning: //p' <<<"$printed"`;

/** A pod that breaks the level keeps running, but would not come back once the rollout has drained its node. */
export async function checkPodSecurity(step: Step): Promise<void> {
  const selector = `!${POD_SECURITY_LABEL},kubernetes.io/metadata.name notin (${EXEMPT_NAMESPACES.join()})`;
  const text = renderCode(DRY_RUN, { selector, label: POD_SECURITY_LABEL });
  const output = await step.read({ title: "trying Pod Security on the running pods", text });
  const namespaces = [...output.matchAll(/^existing pods in namespace "([^"]+)"/gm)].map(([, name]) => name);
  if (namespaces.length === 0) return;
  throw failed({
    code: "PODS_NOT_RESTRICTED",
    message: `the profile restricted would refuse pods that run in ${namespaces.join(", ")}; the profile was not changed`,
    output: output.trimEnd(),
    next: `correct the pods, or give each namespace its own level, as in \`kubectl label namespace ${namespaces[0]} ${POD_SECURITY_LABEL}=baseline\` or \`=privileged\``,
  });
}
