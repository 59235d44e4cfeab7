#!/bin/sh
# The CoreDNS that conda-forge builds predates the cache plugin's `disable` option, which kubeadm's Corefile uses.
# So it reads a copy without those lines, kept up to date for its `reload` plugin.
set -eu
[ "${1:-}" = -conf ] || exec /usr/local/bin/coredns "$@"
original=$2 copy=/dev/shm/Corefile
shift 2
refresh() {
  sed -E '/^[[:space:]]*disable (success|denial)/d' "$original" >"$copy.new" && mv "$copy.new" "$copy"
}
refresh
while sleep 10; do refresh || true; done &
exec /usr/local/bin/coredns -conf "$copy" "$@"
