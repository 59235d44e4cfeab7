# Removes a node's files, for kubeadm and for k0s. The owner's files in the same folders stay where they are.

# unmount_below FOLDER: whatever deletes the folder's files must not reach those of a volume that is mounted in it.
unmount_below() {
  local mount
  while IFS= read -r mount; do
    [ "$mount" = "$(readlink -m -- "$1")" ] || umount -- "$mount" ||
      fail "cannot unmount $mount; its files were left alone. Stop the processes that use it"
  done < <(mounts_under "$1")
}

# Gives root a copy of admin.conf, unless it has a kubeconfig.
ensure_root_kubeconfig() {
  if [ -e "$root_kubeconfig" ] || [ -L "$root_kubeconfig" ]; then
    update_root_kubeconfig
  else
    write_file root-kubeconfig "$root_kubeconfig" 600 "$(</etc/kubernetes/admin.conf)"$'\n'
  fi
}

# Notes what can only be known while the node is intact, and then marks it as no longer joined.
begin_wipe() {
  local note folder path
  record_files
  note_admin_credentials
  if have_same_content "$root_kubeconfig" /etc/kubernetes/admin.conf; then record_files "$root_kubeconfig"; fi
  # An earlier release claimed root's kubeconfig with the node's files, even if it was the owner's.
  note=$(claim_note kube "$root_kubeconfig")
  if [ -e "$note" ]; then
    load_digests
    if [ -n "${own_digests[$root_kubeconfig]:-}" ]; then
      mkdir -p "$state/claims/root-kubeconfig"
      mv -T "$note" "$(claim_note root-kubeconfig "$root_kubeconfig")"
    fi
    rm -rf "$note"
  fi
  read_digests "${node_credentials[@]}"
  for path in "${!live_digests[@]}"; do
    if [[ $path == *.key || $path == *.conf ]]; then echo "${live_digests[$path]}" >>"$state/credential-digests"; fi
  done
  [ ! -e "$state/credential-digests" ] || sync_files "$state/credential-digests"
  folder=$(sed -n 's/^"\?podLogsDir"\?: "\?\([^"]*\)"\?$/\1/p' /var/lib/kubelet/config.yaml 2>/dev/null || true)
  [ -z "$folder" ] || put_file "$state/pod-logs" 600 "$folder"
  rm -f "$state"/{joined,registered}
}

# Prints the paths that were in the node's folders before it was set up, one on each line.
print_earlier_paths() {
  cat /dev/null "$state/claims/kube"/*/existing | tr '\0' '\n'
}

# Leaves the host ready for another attempt. A file at one of kubeadm's paths stays if it was there before the node,
# such as a CA that the owner provided.
remove_node_files() {
  local path note earlier
  earlier=$'\n'$(print_earlier_paths)$'\n'
  list_node_files
  copy_aside_edited "${node_files[@]}"
  for path in "${node_files[@]}"; do
    if [ ! -e "$path" ] && [ ! -L "$path" ]; then continue; fi
    if [ -d "$path" ] && [[ $earlier == *$'\n'"$path"$'\n'* ]]; then
      for note in "$state/claims/kube"/*; do
        if was_there "$note" "$path"; then sweep "$note" "$path"; fi
      done
    elif [[ $earlier != *$'\n'"$path"$'\n'* ]]; then
      remove_tree "$path"
    fi
  done
  save_digests
  for note in "$state/claims/kube"/*/path; do
    path=$(<"$note")
    # An edited file stays, as it would if it were the owner's own: an encryption configuration may have newer keys.
    if ! is_shared_folder "$path" && ! is_edited "$path"; then release_note "${note%/path}"; fi
  done
}

# is_older_than_cluster PATH: succeeds if the file was there before Slipway first changed a host that it did not adopt.
is_older_than_cluster() {
  ! has_line "$state/runtime" adopted && [ -z "$(find "$1" -maxdepth 0 -cnewer "$state/owner" 2>/dev/null)" ]
}

# Removes the cluster's keys that remove_node_files has left: those that a hook brought, and exact copies of any.
remove_remaining_keys() {
  local path files=()
  for path in "${node_credentials[@]}"; do
    if [ -e "$path" ] && ! is_older_than_cluster "$path"; then rm -f -- "$path"; fi
  done
  while IFS= read -r -d '' path; do files+=("$path"); done < <(print_added_files)
  read_digests ${files[@]+"${files[@]}"}
  for path in "${!live_digests[@]}"; do
    if has_line "$state/credential-digests" "${live_digests[$path]}" && ! is_older_than_cluster "$path"; then
      rm -f -- "$path"
    fi
  done
}

# An earlier release, and sealer, copied the image's audit policy there with no claim.
remove_audit_policy() {
  if [ ! -e "$audit_policy" ] || grep -qxF -- "$audit_policy" <(print_earlier_paths); then return 0; fi
  load_digests
  if [ -n "${own_digests[$audit_policy]:-}" ] || have_same_content "$audit_policy" "$rootfs/statics/audit-policy.yml"; then
    copy_aside_edited "$audit_policy"
    rm -f "$audit_policy"
  fi
}

release_root_kubeconfig() {
  local content
  load_digests
  # It has a digest and no claim if the owner copied admin.conf there.
  if [ -n "${own_digests[$root_kubeconfig]:-}" ] && ! is_edited "$root_kubeconfig"; then rm -f "$root_kubeconfig"; fi
  release root-kubeconfig
  [ -f "$root_kubeconfig" ] || return 0
  content=$(without_admin_keys "$root_kubeconfig")
  [ "$content" = "$(<"$root_kubeconfig")" ] || amend_file "$root_kubeconfig" "$content"$'\n'
}

remove_pod_logs() {
  local path pods=/var/log/pods
  if [ -s "$state/pod-logs" ]; then pods=$(<"$state/pod-logs"); fi
  # The kubelet names them NAMESPACE_POD_UID and POD_NAMESPACE_CONTAINER-ID.log.
  for path in "$pods"/*_*_*; do
    if [[ $path =~ _[0-9a-f-]{32,36}$ ]]; then remove_tree "$path"; fi
  done
  for path in /var/log/containers/*_*_*.log; do rm -f -- "$path"; done
  [ ! -e "$state/pod-logs-had-lost+found" ] || (umask 077 && mkdir -p /var/log/pods/lost+found)
  rmdir -- "$pods" /var/log/containers 2>/dev/null || true
}

# Call this after remove_node_files, on a host that leaves the cluster.
release_node() {
  remove_remaining_keys
  release_root_kubeconfig
  remove_audit_policy
  [ "$(readlink "$other_pki")" != pki ] || rm "$other_pki"
  remove_pod_logs
  release kube
}
