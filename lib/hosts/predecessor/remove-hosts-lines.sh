# remove_hosts_lines SED-SCRIPT: removes an earlier installer's lines from /etc/hosts, under the lock of set_hosts_lines.
remove_hosts_lines() (
  local file
  exec 7<"$state"
  flock 7
  file=$(readlink -f /etc/hosts)
  cp -a "$file" "$file.slipway-new"
  sed -e "$1" "$file" >"$file.slipway-new"
  if ! have_same_content "$file" "$file.slipway-new"; then
    sync_files "$file.slipway-new"
    # A bind-mounted file cannot be renamed over.
    mv -f "$file.slipway-new" "$file" 2>/dev/null || { cat "$file.slipway-new" >"$file" && sync_files "$file"; }
  fi
  rm -f "$file.slipway-new"
)
