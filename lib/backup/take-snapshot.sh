# A timer runs this on a master, without Slipway. It writes the same file as `slipway backup`.
umask 077
work=$folder/.partial-$cluster_id-$HOSTNAME
trap '[ $? = 0 ] || : >"$state/snapshots/failed"; cd /; remove_tree "$work"' EXIT
remove_tree "$work"
mkdir -p -- "$work"
cd -- "$work"

ask() {
  kubectl --kubeconfig /etc/kubernetes/admin.conf --cache-dir "$work/cache" --request-timeout 30s --namespace kube-system get "$@"
}
# Standard input, as a JSON string.
json_text() {
  printf '"'
  od -An -v -tx1 | tr -d '\n' | sed 's/ \(0.\|1.\|22\|5c\)/\\\\u00\1/g; s/ /\\x/g' | { read -r escaped || true; printf %b "$escaped"; }
  printf '"'
}
# The lines of standard input, as a JSON list. They must need no escapes.
json_list() {
  printf '[%s]' "$(sed 's/.*/"&"/' | paste -sd,)"
}

cluster_state=$(ask secret slipway-state --output 'jsonpath={.data.state}' | base64 -d)
settings=$(ask configmap kubeadm-config --output 'jsonpath={.data.ClusterConfiguration}')
# Before 1.24, its name has the version.
kubelet_map=$(ask configmap --output name | grep '/kubelet-config' | sort -V | sed -n '/config$/{p;q};$p')
kubelet=$(ask "$kubelet_map" --output 'jsonpath={.data.kubelet}')
address='{.status.addresses[?(@.type=="InternalIP")].address}'
masters=$(ask nodes --selector node-role.kubernetes.io/control-plane --output "jsonpath={range .items[*]}$address{'\n'}{end}")
records=$(ask nodes --output "jsonpath={range .items[*]}$address {.metadata.annotations.slipway\.io/host}{'\n'}{end}")
[ -z "$encryption" ] || [[ $settings == *encryption-provider-config* ]] ||
  fail "the API server has --encryption-provider-config, but kubeadm's settings do not, so a restored cluster could not read its Secrets"

created=$(date -u +%Y-%m-%dT%H:%M:%SZ)
{
  printf '{"version":%s,"createdAt":"%s","clusterId":"%s","state":%s,' "$version" "$created" "$cluster_id" "$cluster_state"
  printf '"masters":%s,' "$(cut -d' ' -f1 <<<"$masters" | json_list)"
  printf '"scaledUpHosts":%s,' "$(awk '/"scaledUp":true/ { print $1 }' <<<"$records" | json_list)"
  if [ -e "$state/registry-ca.key" ]; then
    printf '"registryAuthority":{"certificate":' && json_text <"$state/registry-ca.crt"
    printf ',"key":' && json_text <"$state/registry-ca.key"
    printf '},'
  fi
  printf '"controlPlane":{"etcdImage":"%s",' "$(sed -n 's/^ *image: //p' /etc/kubernetes/manifests/etcd.yaml)"
  printf '"clusterConfiguration":' && json_text <<<"$settings"
  printf ',"kubeletConfiguration":' && json_text <<<"$kubelet"
  separator=',"files":{'
  for path in "${shared_files[@]}"; do
    printf %s "$separator" && printf %s "$path" | json_text
    printf : && json_text <"$path"
    separator=,
  done
  printf '}}}\n'
} >backup.json

save_etcd_snapshot etcd-snapshot.db
sha256sum backup.json etcd-snapshot.db >SHA256SUMS
tar --create --gzip --file archive backup.json etcd-snapshot.db SHA256SUMS
sync archive
# Masters may share the folder, so each counts only its own.
mv -T archive "$folder/$cluster@$HOSTNAME@${created//[-:]/}.tar.gz"
sync -- "$folder"
own=("$folder/$cluster@$HOSTNAME@"*.tar.gz)
if [ ${#own[@]} -gt "$keep" ]; then rm -- "${own[@]:0:${#own[@]}-keep}"; fi
rm -f "$state/snapshots/failed"
echo "saved ${own[-1]}"
