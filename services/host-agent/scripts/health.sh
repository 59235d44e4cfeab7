# Follows facts.sh on a host that has joined. Prints NAME=VALUE lines, and changes nothing.
is_adopted=false
if has_line "$state/runtime" adopted; then is_adopted=true && echo "adopted=yes"; fi

# A hook's edit is part of the Clusterfile. It is known by its time, which lies between a script's start and its end.
was_edited_by_script() {
  local marker
  for marker in "$state"/lasting/* "$state"/steps/*/*; do
    [ -e "$marker/started" ] || continue
    if [ ! "$1" -ot "$marker/started" ] && [ ! "$1" -nt "$marker/result" ]; then return 0; fi
  done
  return 1
}
for file in ${edited_files[@]+"${edited_files[@]}"}; do
  # A digest that was inferred from the file's age shows no edit for certain.
  [ "${own_digests[$file]}" != unknown ] || continue
  # An edit of a file that hostConfig gives is drift.
  [ ! -e "$(claim_note host-config "$file")/path" ] || continue
  has_line "$state/kept-edits" "${live_digests[$file]} $file" || was_edited_by_script "$file" ||
    echo "hand-edited-file=${file//$'\n'/?}"
done

etcd_folder=$(static_pod_flag etcd data-dir)
folders=()
for folder in "$etcd_folder" /var/lib/{kubelet,k0s,containerd,slipway-containerd,docker} "$rootfs" /var/log; do
  [ ! -d "$folder" ] || folders+=("$folder")
done
timeout 10 stat -fc 'disk=%i %S %b %f %a %c %d %n' -- "${folders[@]}" || true

if [[ $address == *:* ]]; then forwarding=ipv6/conf/all/forwarding; else forwarding=ipv4/ip_forward; fi
networks=(/etc/cni/net.d/*.conf /etc/cni/net.d/*.conflist)
if [ ${#networks[@]} -gt 0 ] && has_line "/proc/sys/net/$forwarding" 0; then echo "lacks-forwarding=yes"; fi

for name in "$unit.service" slipway-{proxy,containerd}.service; do
  # systemd is asked only where the usual link is missing, since every plan reads these facts.
  [ ! -e "/etc/systemd/system/multi-user.target.wants/$name" ] || continue
  [[ $name != slipway-* || -e /etc/systemd/system/$name ]] || continue
  [ "$(systemctl is-enabled "$name" 2>/dev/null)" != disabled ] || echo "disabled-unit=$name"
done

if [ -e "$state/snapshots/take.sh" ]; then
  now=$(date +%s)
  # The folder may be on a network mount that no longer answers.
  newest=$(
    eval "$(grep -E "^(folder|cluster)='" "$state/snapshots/take.sh")"
    # shellcheck disable=SC2154 # The timer's script sets cluster.
    timeout 10 find -H "$folder" -maxdepth 1 -name "$cluster@$HOSTNAME@*.tar.gz*" -printf '%T@\n' 2>/dev/null |
      sort -n | tail -n 1 || true
  )
  [ -z "$newest" ] || echo "snapshot-age=$((now - ${newest%.*}))"
  if systemctl is-active --quiet slipway-snapshot.service ||
    [ -n "$(find "$state/snapshots/take.sh" -newermt "@$((now - 60))")" ]; then
    echo "snapshot-pending=yes"
  fi
fi

# k0s writes its own files again whenever it starts.
[ -z "$role" ] || exit 0

if [ ! -s "$kubelet_config" ]; then
  # An adopted kubelet may keep its settings elsewhere.
  if ! $is_adopted || [ -n "${own_digests[$kubelet_config]:-}" ]; then echo "missing-file=$kubelet_config"; fi
elif [ -s "$state/kubelet-config" ] && ! have_same_content "$kubelet_config" "$state/kubelet-config"; then
  echo "written-kubelet-config=$(base64 -w0 "$state/kubelet-config")"
  echo "kubelet-config=$(base64 -w0 "$kubelet_config")"
fi

for file in /etc/kubernetes/slipway/*.yaml /etc/systemd/system/kubelet.service.d/slipway-hardening.conf; do
  [ ! -s "$file" ] || echo "hardening-file=$file"
done

# Only a master has this key. A worker may have been given a copy of admin.conf.
[ -s /etc/kubernetes/pki/sa.key ] || exit 0
echo "etcd-quota=$(static_pod_flag etcd quota-backend-bytes)"
for flag in audit-policy-file admission-control-config-file; do
  file=$(static_pod_flag kube-apiserver "$flag")
  [[ $file != /etc/kubernetes/slipway/* || -s $file ]] || echo "lost-hardening-file=$file"
done
for manifest in "${control_plane_manifests[@]}"; do
  component=$(basename "$manifest" .yaml)
  kubeconfig=/etc/kubernetes/${component#kube-}.conf
  if [ -s "$manifest" ]; then
    [ -n "$(component_process "$component")" ] || echo "stopped-component=$component"
    if [ ! -s "$kubeconfig" ] && grep -qF -- "=$kubeconfig" "$manifest"; then echo "missing-file=$kubeconfig"; fi
  elif ! $is_adopted || [ -n "${own_digests[$manifest]:-}" ]; then
    echo "missing-file=$manifest"
  fi
done
