# Which files belong to a Kubernetes node. kubeadm, the kubelet and the pod network share their folders with the host's
# owner, so their files are known by name, and whatever else is in those folders is the owner's.

# Fails on a node of a cluster with an external etcd. Whatever such a host has of etcd is the owner's, at any path.
runs_etcd() {
  local manifests=/etc/kubernetes/manifests
  # Until Slipway has adopted another installer's master, only its static pods tell.
  if [ ! -e "$state/kube" ] && [ -e $manifests/kube-apiserver.yaml ] && [ ! -e $manifests/etcd.yaml ]; then return 1; fi
  [ ! -e "$state/external-etcd" ]
}

control_plane_manifests=(/etc/kubernetes/manifests/{kube-apiserver,kube-controller-manager,kube-scheduler}.yaml)
if runs_etcd; then control_plane_manifests=(/etc/kubernetes/manifests/etcd.yaml "${control_plane_manifests[@]}"); fi
# In a cluster of Kubespray, the settings name this folder, which is a link to pki.
other_pki=/etc/kubernetes/ssl
root_kubeconfig=/root/.kube/config
audit_policy=/etc/kubernetes/audit-policy.yml
key_file=/etc/kubernetes/pki/slipway-encryption.yaml
# This file exists from before a change of the keys until the API server has restarted with them.
keys_await_restart=/etc/kubernetes/slipway-keys-await-restart
# An owner may edit these files, so Slipway keeps their digests.
node_settings=("${control_plane_manifests[@]}" /var/lib/kubelet/{config.yaml,kubeadm-flags.env} /etc/k0s/k0s.yaml)
# Credentials are never copied aside, since a host that leaves must not keep them.
node_credentials=(
  /etc/kubernetes/{admin,super-admin,controller-manager,scheduler,kubelet,bootstrap-kubelet}.conf
  /etc/kubernetes/pki/{ca,apiserver,apiserver-kubelet-client,front-proxy-{ca,client}}.{crt,key}
  /etc/kubernetes/pki/sa.{key,pub}
  "$key_file"
)
if runs_etcd; then
  node_credentials+=(/etc/kubernetes/pki/{apiserver-etcd-client,etcd/{ca,server,peer,healthcheck-client}}.{crt,key})
fi

# Sets node_files to the node's files and folders. Some of them may not exist.
list_node_files() {
  local note path
  node_files=(
    "${node_settings[@]}" "${node_credentials[@]}"
    /etc/kubernetes/{tmp,kubeadm.yaml,kubeadm.yml,kubelet.conf.next,slipway-*,pki/slipway-signing-ca.crt}
    /etc/kubernetes/{,pki/,pki/etcd/,manifests/}*.slipway-new
    # The .kubelet-keep files come with upstream's packages, and the lvscare pods with sealer and sealos.
    /etc/kubernetes/manifests/{.kubelet-keep,kube-lvscare.yaml,reg-lvscare.yaml,kube-sealos-lvscare.yaml}
    /var/lib/kubelet/{.kubelet-keep,instance-config.yaml,pki,pods,plugins,plugins_registry,device-plugins}
    /var/lib/kubelet/{pod-resources,checkpoints,image_manager,*_state,*_checkpoint,*.slipway-new}
    /etc/cni/net.d/{10-{flannel,calico,canal,kuberouter,weave,antrea,pod-network},01-kube-ovn}.conflist
    /etc/cni/net.d/{{05-cilium,00-multus}.conf{,list},calico-kubeconfig,calico-tls,multus.d,pod-network.new}
    /usr/libexec/kubernetes/kubelet-plugins/volume/exec/nodeagent~uds
    /etc/k0s/{token,containerd.toml,*.slipway-new}
  )
  # The kubelet writes a checkpoint under a dot and a random number first, which stays if it is stopped just then.
  for path in /var/lib/kubelet/.[0-9]*; do
    if [[ $path =~ /\.[0-9]+$ ]]; then node_files+=("$path"); fi
  done
  # Kubespray's files for kubeadm hold a join token and the key of the uploaded certificates. On any other host, files
  # with these names are the owner's.
  if [ -e /etc/kubernetes/kubelet.env ]; then
    node_files+=(/etc/kubernetes/{kubelet-config.yaml,kubeadm-{client.conf,config.yaml,controlplane.yaml},manifests/nginx-proxy.yml})
  fi
  shared_folders=()
  for note in "$state/claims/kube"/*/path; do
    IFS= read -r -d '' path <"$note" || true
    is_shared_folder "$path" || continue
    shared_folders+=("$path")
    # One of the folders is etcd's, whose place is a setting.
    runs_etcd || continue
    if [ -d "$path/member" ] || [ -d "$path/member.copied" ]; then node_files+=("$path"/member{,.copied}); fi
  done
}

# is_shared_folder PATH: succeeds if a claimed folder may also hold the owner's files. The four named here do not.
is_shared_folder() {
  case $1 in /var/lib/cni | /var/lib/k0s | /run/k0s | /root/.kube/cache) return 1 ;; esac
  [ -d "$1" ]
}

# Prints the files in the node's folders that are neither the node's nor Slipway's. Each path ends in a NUL.
print_added_files() {
  local folder path skipped=()
  list_node_files
  load_digests
  for path in "${node_files[@]}" "${!own_digests[@]}"; do skipped+=(-path "$path" -o); done
  for folder in ${shared_folders[@]+"${shared_folders[@]}"}; do
    find -H "$folder" -xdev \( "${skipped[@]}" -name lost+found \) -prune -o ! -type d -print0 2>/dev/null || true
  done
}

# component_process NAME: prints the process ids of a static pod's component, and not of a user's program of that name.
component_process() {
  local process
  [ "$1" != etcd ] || runs_etcd || return 0
  # shellcheck disable=SC2013 # Process ids have no spaces.
  for process in $(grep -lsxF "${1:0:15}" /proc/[0-9]*/comm | cut -d/ -f3); do
    if grep -qsaF /etc/kubernetes/ "/proc/$process/cmdline"; then echo "$process"; fi
  done
}

# kubeconfig_value FILE FIELD: prints the field's first value, or nothing.
kubeconfig_value() {
  awk -v field="$2:" '$1 == field { print $2; exit }' "$1" 2>/dev/null || true
}

# Notes the administrator's credentials before they are replaced or removed, so that copies of them can be found.
note_admin_credentials() {
  local file field value line files=(/etc/kubernetes/{admin,super-admin}.conf)
  # With the same key, root's kubeconfig is a copy of admin.conf even if its certificate is another.
  value=$(kubeconfig_value "$root_kubeconfig" client-key-data)
  if [ -n "$value" ] && [ "$value" = "$(kubeconfig_value "${files[0]}" client-key-data)" ] &&
    [ "$(grep -c -e 'client-key-data:' -e ' server:' "$root_kubeconfig")" = 2 ]; then
    files+=("$root_kubeconfig")
  fi
  for file in "${files[@]}"; do
    for field in certificate-authority-data client-certificate-data client-key-data; do
      value=$(kubeconfig_value "$file" "$field")
      line="${file##*/} $field: $value"
      if [ -z "$value" ] || has_line "$state/admin-credentials" "$line"; then continue; fi
      (umask 077 && echo "$line" >>"$state/admin-credentials")
      sync_files "$state/admin-credentials"
    done
  done
}

# Replaces outdated copies of admin.conf's credentials in root's kubeconfig. All other lines stay.
update_root_kubeconfig() {
  local content
  [ -f "$root_kubeconfig" ] && [ -s "$state/admin-credentials" ] || return 0
  content=$(awk '
    FILENAME == ARGV[1] { if ($1 != "super-admin.conf") earlier[$2 " " $3] = 1; next }
    FILENAME == ARGV[2] { if (!($1 in present)) present[$1] = $2; next }
    ($1 " " $2) in earlier && $1 in present { $0 = substr($0, 1, index($0, ":")) " " present[$1] }
    { print }' "$state/admin-credentials" /etc/kubernetes/admin.conf "$root_kubeconfig")
  [ "$content" = "$(<"$root_kubeconfig")" ] || amend_file "$root_kubeconfig" "$content"$'\n'
}

# without_admin_keys FILE: prints the file without the keys of this cluster's administrators. Other clusters' keys stay.
without_admin_keys() {
  touch "$state/admin-credentials"
  # A copy of admin.conf that missed a renewal has an older key, under the same user and the same CA.
  awk '
    FILENAME == ARGV[1] { known[$2 " " $3] = 1; next }
    $1 == "certificate-authority-data:" && ($1 " " $2) in known { trusts_cluster = 1 }
    $1 == "-" && $2 == "name:" { user = $3 }
    $1 == "client-key-data:" && (($1 " " $2) in known || trusts_cluster && user == "kubernetes-admin") { next }
    { print }' "$state/admin-credentials" "$1"
}
