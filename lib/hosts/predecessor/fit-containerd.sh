# Gives the owner's containerd the configuration $config, and restarts it. $files holds a path and the content for each
# registry whose settings move out of that configuration. All of it is put back when the host leaves.
file=/etc/containerd/config.toml
[ "$(cat "$file" 2>/dev/null)" = "$present" ] || fail "$file has changed since it was read"
[ "$(systemctl show --property KillMode --value containerd)" = process ] ||
  fail "a restart of containerd would end its containers; set KillMode=process in its unit"
# Beside the real file, a relative path in its imports means the same.
trap 'rm -f "$file.slipway-trial"' EXIT
put_file "$file.slipway-trial" 600 "$config"
cri_reads_hosts_folder "$(containerd --config "$file.slipway-trial" config dump)" ||
  fail "a file that $file imports sets another config_path for the CRI registry; make it /etc/containerd/certs.d alone"

set -- ${files[@]+"${files[@]}"}
while [ $# -gt 0 ]; do
  [ -e "$1" ] || write_file owners-containerd "$1" 644 "$2"
  shift 2
done
for folder in ${other_folders[@]+"${other_folders[@]}"}; do
  for entry in "$folder"/*; do
    link=/etc/containerd/certs.d/${entry##*/}
    if [ -e "$link" ] || [ ! -e "$entry/hosts.toml" ]; then continue; fi
    claim owners-containerd "$link"
    mkdir -p /etc/containerd/certs.d
    ln -s -- "$entry" "$link"
  done
done

touch "$state/containerd-awaits-restart"
write_file owners-containerd "$file" "$(stat -Lc %a "$file" 2>/dev/null || echo 644)" "$config"
serves_cri() {
  systemctl restart containerd && ctr plugins list 'id==cri' | grep -qw ok
}
if ! serves_cri; then
  put_file "$file" "$(stat -Lc %a "$file")" "$present"$'\n'
  systemctl restart containerd
  fail "containerd did not start with the new configuration, so the earlier one is back; see \`journalctl -u containerd\`"
fi
rm -f "$state/containerd-awaits-restart"
