#!/bin/bash
# Applies Flannel's manifest with the pod ranges that the cluster was made with.
set -euo pipefail
ranges=$(kubectl --namespace kube-system get configmap kubeadm-config --output 'jsonpath={.data.ClusterConfiguration}' |
  sed -n 's/^ *podSubnet: *//p' | tr -d "\"'")
ipv4='"EnableIPv4": false' ipv6=
for range in ${ranges//,/ }; do
  if [[ $range == *:* ]]; then
    ipv6=", \"EnableIPv6\": true, \"IPv6Network\": \"$range\""
  else
    ipv4="\"Network\": \"$range\""
  fi
done
sed "s|\"Network\": \"10.244.0.0/16\"|$ipv4$ipv6|" "$(dirname -- "$0")/kube-flannel.yml" | kubectl apply -f -
