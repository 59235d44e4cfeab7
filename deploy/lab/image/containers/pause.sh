#!/bin/sh
# Holds a pod's namespaces open. kubeadm's upgrade check runs it with -v, and expects it to end.
if [ "${1:-}" = -v ]; then exec echo "pause"; fi
trap 'exit 0' INT TERM
while :; do
  sleep 2147483647 &
  wait
done
