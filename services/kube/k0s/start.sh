if [ -e "$state/kube" ]; then wipe_k0s; fi
claim k0s /usr/bin/k0s
claim kube /etc/k0s /var/lib/k0s /run/k0s /etc/kubernetes /etc/cni /var/lib/cni /root/.kube/cache
note_network
put_file "$state/k0s" 600 "$role"
touch "$state/kube"
flush
run_image_script init-kube.sh
command -v k0s >/dev/null || fail "the image's init-kube.sh did not install k0s"

if [ -n "$config" ]; then
  write_file kube /etc/k0s/k0s.yaml 600 "$config"
  k0s config validate --config /etc/k0s/k0s.yaml
fi
if [ -n "$token" ]; then
  # k0s requires the file at every start, but reads the token only at the first.
  trap 'put_file /etc/k0s/token 600 "# used"' EXIT
  put_file /etc/k0s/token 600 "$token"
  flags+=(--token-file=/etc/k0s/token)
fi
k0s install "$role" "${flags[@]}"
k0s start

is_up() {
  [ -s /var/lib/k0s/kubelet.conf ] && { [ "$role" = worker ] || k0s kubectl get --raw=/readyz >/dev/null 2>&1; }
}
SECONDS=0
until is_up; do
  if [ "$SECONDS" -ge 300 ]; then
    journalctl --unit "k0s$role" --lines 20 --no-pager --output cat >&2 || true
    fail "k0s did not come up in 5 minutes"
  fi
  sleep 0.5
done

if [ "$role" = controller ]; then
  # Slipway and users' hooks expect admin.conf at kubeadm's path on every master.
  mkdir -p /etc/kubernetes
  ln -sfn /var/lib/k0s/pki/admin.conf /etc/kubernetes/admin.conf
  # A copy would expire in a year, while k0s renews its own file at each start.
  if [ ! -e "$root_kubeconfig" ] && [ ! -L "$root_kubeconfig" ]; then
    claim root-kubeconfig "$root_kubeconfig"
    mkdir -p "${root_kubeconfig%/*}"
    ln -s /var/lib/k0s/pki/admin.conf "$root_kubeconfig"
  fi
fi
flush
# Without this marker, a later run would treat the join as interrupted and wipe the node.
put_file "$state/joined" 600 "$operation"
sync_files "$state/joined" "$state"
