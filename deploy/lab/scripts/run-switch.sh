#!/bin/bash
# run-switch.sh ADDRESS/PREFIX CGROUP...: makes the bridge in a new network namespace, then keeps that namespace alive.
set -euo pipefail
[ "$(ip -o link show | grep -c 'link/ether')" = 0 ] || { echo "run-switch.sh must run in a new network namespace" >&2; exit 1; }

echo 0 >/proc/sys/net/ipv4/ip_forward
# The switch is the hosts' resolver, and refuses every query at once.
echo 0 >/proc/sys/net/ipv4/icmp_ratelimit
ip link set lo up
ip link add switch address 02:00:00:00:ff:ff type bridge
for setting in /proc/sys/net/bridge/bridge-nf-call-*; do
  if [ -e "$setting" ]; then echo 0 >"$setting"; fi
done
ip address add "$1" dev switch
ip link set switch up

# Joining last means that a process found in the cgroup is a finished switch.
for cgroup in "${@:2}"; do echo $$ >"$cgroup/cgroup.procs"; done
exec sleep infinity
