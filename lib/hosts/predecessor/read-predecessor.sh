# Prints NAME=VALUE lines. A host that Slipway joined itself has no earlier installer.
if [ -e /etc/kubernetes/kubelet.conf ] && { [ ! -e "$state/runtime" ] || has_line "$state/runtime" adopted; }; then
  echo "predecessor=$(print_predecessor)"
  print_balancers | sed 's/^[^ ]* /balancer=/'
  print_balancer_clients | sed 's/^/balancer-client=/'
  [ -z "$(print_foreign_hosts_lines "$api_name")" ] || echo "foreign-api-name=yes"
  find_old_registry
  if [ ${#old_registry[@]} -gt 0 ]; then
    printf 'old-registry-folder=%s\nold-registry-name=%s\nold-registry-login=%s\n' "${old_registry[@]}"
  fi
  if [ -e "$state/containerd-awaits-restart" ] ||
    { dump=$(timeout 10 containerd config dump 2>/dev/null) && ! cri_reads_hosts_folder "$dump"; }; then
    echo "unfit-containerd=yes"
  fi
fi
