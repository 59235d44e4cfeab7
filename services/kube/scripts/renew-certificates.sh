# with_certificate KUBECONFIG PEM: prints the file with another client certificate.
with_certificate() {
  sed "s|^\( *client-certificate-data:\).*|\1 $(printf %s "$2" | base64 -w0)|" "$1"
}

# The digests of an earlier release's host can only be inferred before its files are rewritten.
record_files
note_admin_credentials

# The keys are kept, so each file changes in one rename. $renewed holds pairs of a path and a certificate.
set -- "${renewed[@]}"
while [ $# -gt 0 ]; do
  file=$(readlink -f -- "$1")
  case $1 in
    *.conf) content=$(with_certificate "$file" "$2") ;;
    *) content=$2$(sed '/BEGIN CERTIFICATE/,/END CERTIFICATE/d' "$file") ;;
  esac
  put_file "$file" "$(stat -c %a -- "$file")" "${content%$'\n'}"$'\n'
  shift 2
done
update_root_kubeconfig
flush
$as_master || exit 0

# etcd reads its certificates at each connection, so it needs no restart and keeps its quorum.
components=(kube-apiserver kube-controller-manager kube-scheduler)
old=$(for component in "${components[@]}"; do component_process "$component"; done)
for component in "${components[@]}"; do
  manifest=/etc/kubernetes/manifests/$component.yaml
  # A changed manifest makes a new pod, which has no back-off to wait out.
  content=$(sed -e '/^    slipway.io\/renewed:/d' \
    -e "/^    tier: control-plane\$/a\\    slipway.io/renewed: at-$(date +%s%N)" "$manifest")
  amend_file "$manifest" "$content"$'\n'
done
# With an expired certificate the kubelet does not even start, and it has to restart the other components.
if $restart_kubelet; then systemctl restart kubelet; fi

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

patience=45
SECONDS=0
for component in "${components[@]}"; do
  echo "restarting $component"
  until is_replaced "$component"; do
    if [ "$SECONDS" -ge "$patience" ]; then force_restart && patience=$((SECONDS + 120)); fi
    sleep 0.2
  done
done
