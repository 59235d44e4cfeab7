# Functions that add and remove Slipway's rules in ufw. They never reload ufw, which would turn it off for a moment.
ufw_state=$state/firewall/ufw
# Each jump is ufw's chain, then Slipway's. The owner's rules come between ufw's `before` and `after` chains.
ufw_jumps=(before-input:slipway-input before-forward:slipway-forward after-forward:slipway-redirected)

# set_ufw_block FAMILY TEXT: replaces Slipway's block at the end of the rules file, and keeps all other lines.
# FAMILY is 6 or empty, as in the names of ufw's files and chains.
set_ufw_block() {
  local file staged
  file=$(readlink -f "/etc/ufw/after$1.rules")
  staged=$file.slipway-new
  [ -n "$2" ] || grep -qs '^# BEGIN slipway' "$file" || return 0
  cp -a "$file" "$staged"
  sed "${ufw_block}d" "$file" >"$staged"
  if [ -n "$2" ]; then
    [ -z "$(tail -c1 "$staged")" ] || echo >>"$staged"
    printf '# BEGIN slipway: Slipway rewrites these lines, and removes them when the host leaves.\n%s\n# END slipway\n' "$2" >>"$staged"
  fi
  # ufw would not start with a file that a power cut had emptied.
  sync_files "$staged"
  mv -f "$staged" "$file"
}

# open_ufw_chains FAMILY CHAINS
open_ufw_chains() {
  local jump rule all_jumps='' missing_jumps=''
  [ -n "$2" ] || return 0
  for jump in "${ufw_jumps[@]}"; do
    rule=("ufw$1-${jump%:*}" -j "${jump#*:}")
    all_jumps+="-I ${rule[*]}"$'\n'
    "ip$1tables" -w -C "${rule[@]}" 2>/dev/null || missing_jumps+="-I ${rule[*]}"$'\n'
  done
  # The rules are loaded first, so that the file never holds rules that the kernel refuses.
  if "ip$1tables" -w -S "ufw$1-before-input" >/dev/null 2>&1; then
    printf '*filter\n%s\n%sCOMMIT\n' "$2" "$missing_jumps" | "ip$1tables-restore" -w --noflush
  fi
  set_ufw_block "$1" "*filter"$'\n'"$2"$'\n'"${all_jumps}COMMIT"
}

# close_ufw_chains FAMILY
close_ufw_chains() {
  local rules
  set_ufw_block "$1" ""
  rules=$("ip$1tables" -w -S 2>/dev/null || true)
  [[ $rules == *"-N slipway-"* ]] || return 0
  {
    echo '*filter'
    sed -n 's/^-A \(ufw.* -j slipway-.*\)/-D \1/p' <<<"$rules"
    sed -n 's/^-N \(slipway-.*\)/-F \1/p' <<<"$rules"
    sed -n 's/^-N \(slipway-.*\)/-X \1/p' <<<"$rules"
    echo COMMIT
  } | "ip$1tables-restore" -w --noflush
}

close_ufw_profile() {
  local address
  [ -e "$ufw_state/addresses" ] || return 0
  for address in $(<"$ufw_state/addresses"); do ufw delete allow to "$address" app slipway; done
  rm "$ufw_state/addresses"
}

# open_ufw IPV4_CHAINS IPV6_CHAINS PROFILE ADDRESS...
open_ufw() {
  local address addresses=("${@:4}")
  mkdir -p "$ufw_state"
  open_ufw_chains "" "$1"
  open_ufw_chains 6 "$2"
  # A rule keeps the ports that its profile had when it was added.
  if [ "$(cat "$ufw_profile" "$ufw_state/addresses" 2>/dev/null)" != "$3${addresses[*]}" ]; then close_ufw_profile; fi
  write_file ufw "$ufw_profile" 644 "$3"
  put_file "$ufw_state/addresses" 600 "${addresses[*]}"
  for address in "${addresses[@]}"; do ufw allow to "$address" app slipway; done
}

close_ufw() {
  [ -d "$ufw_state" ] || return 0
  if command -v ufw >/dev/null; then close_ufw_profile; fi
  close_ufw_chains ""
  close_ufw_chains 6
  release ufw
  rm -r "$ufw_state"
}
