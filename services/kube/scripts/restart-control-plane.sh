# etcd reads its certificates at each connection, so it needs no restart and keeps its quorum.
components=(kube-apiserver kube-controller-manager kube-scheduler)

is_replaced() {
  local processes
  processes=$(component_process "$1")
  [ -n "$processes" ] && ! grep -qxF "${old:-none}" <<<"$processes"
}

# A kubelet that has not reached the API since it started stops no pod, so the old pods would run forever.
force_restart() {
  local component process
  for component in "${components[@]}"; do
    for process in $(component_process "$component" | grep -xF "${old:-none}" || true); do kill -KILL "$process" || true; done
  done
  systemctl restart kubelet
}

# restart_control_plane [SED_COMMAND]: returns once each component has a new process. The command edits the manifests.
restart_control_plane() {
  local component manifest content old patience=45
  old=$(for component in "${components[@]}"; do component_process "$component"; done)
  for component in "${components[@]}"; do
    manifest=/etc/kubernetes/manifests/$component.yaml
    # A changed manifest makes a new pod, which has no back-off to wait out.
    content=$(sed -e "${1:-}" -e '/^    slipway.io\/renewed:/d' \
      -e "/^    tier: control-plane\$/a\\    slipway.io/renewed: at-$(date +%s%N)" "$manifest")
    amend_file "$manifest" "$content"$'\n'
  done
  # With an expired certificate the kubelet does not even start, and it has to restart the other components.
  if $restart_kubelet; then systemctl restart kubelet; fi

  SECONDS=0
  for component in "${components[@]}"; do
    echo "restarting $component"
    until is_replaced "$component"; do
      if [ "$SECONDS" -ge "$patience" ]; then force_restart && patience=$((SECONDS + 120)); fi
      sleep 0.2
    done
  done
}
