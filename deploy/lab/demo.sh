#!/usr/bin/env bash
# Installs a cluster on lab hosts, scales it, and calls a pod through a Service.
set -euo pipefail

case "$*" in
  "") keep=false ;;
  --keep) keep=true ;;
  *) echo "usage: npm run demo [-- --keep]" >&2 && exit 2 ;;
esac

package=$(cd "$(dirname "$0")/../.." && pwd)
main=$package/dist/cli/main.js
# A home of its own, so that the demo touches no real cluster's records.
export SLIPWAY_HOME=${XDG_STATE_HOME:-$HOME/.local/state}/slipway-demo
unset SLIPWAY_SERVER SLIPWAY_NATS_URL

slipway() { node "$main" "$@"; }
in_lab() { slipway lab run -- node "$main" "$@"; }
kube() { slipway lab run -- "$kubectl" --kubeconfig "$SLIPWAY_HOME/kubeconfig" --cache-dir "$SLIPWAY_HOME/kubectl" "$@"; }
field() { node -p "JSON.parse(require('fs').readFileSync(0, 'utf8'))$1"; }
heading() { printf '\n== %s\n' "$*"; }
clean_up() { slipway lab down >/dev/null && rm -rf --one-file-system "$SLIPWAY_HOME"; }

obstacle=$(cd "$package" && node --input-type=module -e \
  'console.log((await import("./dist/deploy/lab/index.js")).whyLabCannotRun() ?? "")')
if [ -n "$obstacle" ]; then
  echo "The demo cannot run here: $obstacle" >&2
  exit 1
fi

clean_up
$keep || trap clean_up EXIT

heading "Starting four hosts and making a cluster image (the first run downloads for some minutes)"
lab=$(slipway lab up --hosts 4 --json)
image=$(slipway lab image --json | field .image)
kubectl=$(slipway lab tools --json | field .kubectl)
read -ra address <<<"$(field '.hosts.map((host) => host.address).join(" ")' <<<"$lab")"

heading "Installing a master and two workers"
tee "$SLIPWAY_HOME/Clusterfile" <<EOF
apiVersion: sealer.io/v2
kind: Cluster
metadata:
  name: demo
spec:
  image: $image
  ssh:
    pk: $(field '.ssh.pk.replace(/.*/s, (path) => JSON.stringify(path))' <<<"$lab")
  hosts:
    - ips: [${address[0]}]
      roles: [master]
    - ips: [${address[1]}, ${address[2]}]
      roles: [node]
EOF
in_lab apply -f "$SLIPWAY_HOME/Clusterfile" --yes
(umask 077 && in_lab kubeconfig >"$SLIPWAY_HOME/kubeconfig")

heading "Adding a worker, and removing another"
in_lab scale-up --nodes "${address[3]}" --yes
in_lab scale-down --nodes "${address[1]}" --yes
# Applied as it was, the file would undo both.
sed -i "s/\[${address[1]}, ${address[2]}\]/[${address[2]}, ${address[3]}]/" "$SLIPWAY_HOME/Clusterfile"
kube get nodes

heading "Calling a pod on host3 from a pod on host4, by its Service's name"
kube apply -f "$package/deploy/lab/demo-app.yaml"
kube --namespace kube-system rollout status deployment/coredns --timeout 5m
kube wait --for condition=Ready pod/hello pod/caller --timeout 5m
kube exec caller -- wget -qO- http://hello

# shellcheck disable=SC2016 # The variables are for the shell that the user pastes these lines into.
if $keep; then
  heading "The cluster is still running. To play with it:"
  printf '  export SLIPWAY_HOME=%q\n' "$SLIPWAY_HOME"
  printf '  slipway() { node %q lab run -- node %q "$@"; }\n' "$main" "$main"
  printf '  kubectl() { node %q lab run -- %q --kubeconfig "$SLIPWAY_HOME/kubeconfig" "$@"; }\n' "$main" "$kubectl"
  printf '  %s\n' 'kubectl get pods -A' 'slipway plan -f "$SLIPWAY_HOME/Clusterfile"' "slipway scale-up --nodes ${address[1]}"
  heading "To remove it (the next demo does so too):"
  printf '  node %q lab down && rm -rf --one-file-system %q\n' "$main" "$SLIPWAY_HOME"
else
  heading "Deleting the cluster and the hosts"
  in_lab delete --yes
fi
