# Points the API server at its own host's etcd member, and at its own address if it advertises another of the $masters.
manifest=/etc/kubernetes/manifests/kube-apiserver.yaml

own_member=$(static_pod_flag etcd listen-client-urls | tr , '\n' | grep -m1 -E '//(127\.0\.0\.1|\[::1\]):' || true)
own_member=${own_member:-$(static_pod_flag etcd advertise-client-urls)}
[ -n "$own_member" ] || fail "/etc/kubernetes/manifests/etcd.yaml names no client URL"
advertised=$(static_pod_flag kube-apiserver advertise-address)
if [ -n "$advertised" ] && [[ ,$masters, == *",$advertised,"* ]]; then advertised=$address; fi

content=$(etcd=$own_member advertised=$advertised awk '
  function set(flag, value) {
    if (value != "" && match($0, "^ *- [\"\047]?--" flag "=")) $0 = substr($0, 1, index($0, "- ") + 1) "--" flag "=" value
  }
  { set("etcd-servers", ENVIRON["etcd"]); set("advertise-address", ENVIRON["advertised"]); print }
' "$manifest")
if [[ $content != *"- --etcd-servers=$own_member"* ]]; then
  fail "$manifest has no line for --etcd-servers; set it to $own_member by hand"
fi
amend_file "$manifest" "$content"$'\n'

runs_with_new_arguments() {
  local process
  # shellcheck disable=SC2013 # Process ids have no spaces.
  for process in $(grep -lsxF kube-apiserver /proc/[0-9]*/comm | cut -d/ -f3); do
    grep -qszxF -- "--etcd-servers=$own_member" "/proc/$process/cmdline" || continue
    if [ -z "$advertised" ] || grep -qszxF -- "--advertise-address=$advertised" "/proc/$process/cmdline"; then return 0; fi
  done
  return 1
}

# A kubelet whose API server is broken may not replace a static pod until it is restarted itself.
SECONDS=0
is_kubelet_restarted=false
until runs_with_new_arguments; do
  if [ "$SECONDS" -ge 90 ] && ! $is_kubelet_restarted; then systemctl restart kubelet && is_kubelet_restarted=true; fi
  sleep 0.5
done
