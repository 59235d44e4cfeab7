# Slipway's lines in /etc/hosts. They are also saved apart, since cloud-init and the like rewrite that file.

saved_hosts_lines=$state/hosts-lines

# set_hosts_lines TAG LINE...: replaces the lines of /etc/hosts that carry the tag, and keeps all others byte for byte.
set_hosts_lines() (
  local mark="# slipway:$1" file staged line source=$saved_hosts_lines
  shift
  exec 7<"$state"
  flock 7
  file=$(readlink -f /etc/hosts)
  # An earlier release saved no lines.
  [ -e "$source" ] || source=$file
  {
    sed -n "/$mark\$/d; / # slipway:/p" "$source"
    for line; do printf '%s %s\n' "$line" "$mark"; done
  } >"$saved_hosts_lines.new"
  sync_files "$saved_hosts_lines.new"
  mv -f "$saved_hosts_lines.new" "$saved_hosts_lines"

  staged=$file.slipway-new
  cp -a "$file" "$staged"
  # When cloud-init edits the file, it respaces every line.
  sed "/$mark\$/d" "$file" >"$staged"
  if [ $# -gt 0 ]; then end_last_hosts_line "$staged"; fi
  for line; do printf '%s %s\n' "$line" "$mark" >>"$staged"; done
  if [ -e "$state/hosts-had-no-newline" ] && ! grep -q ' # slipway:' "$staged" && [ -z "$(tail -c1 "$staged")" ]; then
    truncate --size=-1 "$staged"
  fi
  if [ "$(sha256sum <"$file")" != "$(sha256sum <"$staged")" ]; then
    sync_files "$staged"
    # A bind-mounted file cannot be renamed over.
    mv -f "$staged" "$file" 2>/dev/null || { cat "$staged" >"$file" && sync_files "$file"; }
  fi
  rm -f "$staged"
)

# end_last_hosts_line FILE: so that lines can be added to it.
end_last_hosts_line() {
  [ -n "$(tail -c1 "$1" 2>/dev/null)" ] || return 0
  touch "$state/hosts-had-no-newline"
  echo >>"$1"
}

print_lost_hosts_lines() {
  local line
  [ -e "$saved_hosts_lines" ] || return 0
  while IFS= read -r line; do
    grep -qsFx -- "$line" /etc/hosts || printf '%s\n' "$line"
  done <"$saved_hosts_lines"
}

# Only appends, so that it cannot undo what another program is writing at the same moment.
restore_hosts_lines() (
  local lost
  exec 7<"$state"
  flock 7
  lost=$(print_lost_hosts_lines)
  [ -n "$lost" ] || return 0
  end_last_hosts_line /etc/hosts
  printf '%s\n' "$lost" >>/etc/hosts
  echo "put back Slipway's lines in /etc/hosts" >&2
)
