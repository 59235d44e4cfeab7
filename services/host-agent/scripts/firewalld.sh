# Functions that put Slipway's policies into firewalld, and take them out.
firewalld_state=$state/firewall/firewalld

# list_firewalld zone zones | policy policies: prints each setting in force as two tab-separated options of
# firewall-cmd, the second without its `--add-`.
list_firewalld() {
  firewall-cmd "--list-all-$2" | awk -v kind="$1" '
    /^[^ \t]/ { scope = "--" kind "=" $1 "\t"; next }
    /^\trule / { print scope "rich-rule=" substr($0, 2); next }
    /^\tport=/ { sub(/:toport=:/, ":"); sub(/:toaddr=$/, ""); print scope "forward-port=" $1; next }
    /^  (masquerade|forward|icmp-block-inversion): yes/ { print scope substr($1, 1, length($1) - 1) }
    /^  (interface|source|service|port|protocol|source-port|icmp-block|ingress-zone|egress-zone)s:/ {
      for (i = 2; i <= NF; i++) print scope substr($1, 1, length($1) - 2) "=" $i
    }'
}

list_firewalld_runtime() {
  local kind ipset
  list_firewalld zone zones
  list_firewalld policy policies
  for ipset in $(firewall-cmd --get-ipsets); do
    # An ipset whose entries expire does not list them.
    { firewall-cmd "--ipset=$ipset" --get-entries 2>/dev/null || true; } | sed -n "s|^.|--ipset=$ipset\tentry=&|p"
  done
  for kind in chain rule passthrough; do
    firewall-cmd --direct "--get-all-${kind}s" | sed -n "s|^.|--direct\t$kind &|p"
  done
}

list_owners_runtime() {
  list_firewalld_runtime | sed -E '/^--(policy|zone)=slipway-/d' | sort -u
}

# change_firewalld_runtime add|remove: reads lines of list_firewalld_runtime.
change_firewalld_runtime() {
  local scope setting
  while IFS=$'\t' read -r scope setting; do
    if [ "$scope" = --direct ]; then
      # firewall-cmd prints a direct rule as quoted words, which xargs splits without running a shell.
      xargs firewall-cmd --quiet --direct <<<"--$1-$setting"
    else
      firewall-cmd --quiet "$scope" "--$1-$setting"
    fi || echo "after the reload, firewalld refused to $1 this runtime setting: $scope $setting" >&2
  done
}

# list_host_ports iptables|ip6tables: prints the CNI plugins' NAT rules, such as those of hostPorts, for iptables-restore.
list_host_ports() {
  "$1-save" -t nat 2>/dev/null | grep -E '^(:CNI-|-A CNI-|-A .* -j CNI-)' || true
}

# Only a reload adds or removes a policy, but it also drops what the owner or fail2ban has set without --permanent.
reload_firewalld() {
  # An interrupted attempt leaves the list in /run for the next. A reboot clears it, along with the runtime settings.
  local before=/run/slipway-firewalld-runtime after tables
  # A reload of a broken configuration would leave the host with none of the owner's rules.
  firewall-cmd --check-config >&2 || fail "firewalld's permanent configuration is not valid, so it was not reloaded"
  if [ ! -e "$before" ]; then
    for tables in iptables ip6tables; do list_host_ports $tables >"$before.$tables"; done
    list_owners_runtime >"$before.new"
    mv "$before.new" "$before"
  fi
  firewall-cmd --quiet --reload || fail "firewalld could not reload; \`journalctl -u firewalld\` says why"
  after=$(list_owners_runtime)
  # The pods' ranges stay in the zone that the permanent configuration gives them, or their traffic would stop.
  comm -13 "$before" - <<<"$after" | awk -F '\tsource=' -v ranges=" ${pod_ranges[*]-} " '!($2 && index(ranges, " " $2 " "))' |
    sort -r | change_firewalld_runtime remove
  # Direct rules sort after their chains, so they are added in this order and were removed in the reverse.
  comm -23 "$before" - <<<"$after" | change_firewalld_runtime add
  # A reload may also flush iptables. kube-proxy writes its rules again, but a pod's are written only when it starts.
  for tables in iptables ip6tables; do
    if [ -s "$before.$tables" ] && [ -z "$(list_host_ports $tables)" ]; then
      printf '*nat\n%s\nCOMMIT\n' "$(<"$before.$tables")" | $tables-restore --noflush ||
        echo "the reload of firewalld dropped the rules of pods' hostPorts; restart those pods" >&2
    fi
  done
  rm -f "$before" "$before".ip{,6}tables
}

# sync_firewalld_rules RULE...: gives the running policies these rules and no others, adding before it removes.
sync_firewalld_rules() {
  local wanted present policy options
  wanted=$(printf '%s\n' "$@" | sort)
  present=$(list_firewalld policy policies | sed -n '/^--policy=slipway-.*rich-rule=/p' | sort)
  for policy in $(cut -f1 <<<"$wanted" | uniq); do
    mapfile -t options < <(comm -23 <(echo "$wanted") <(echo "$present") | sed -n "s/^$policy\t/--add-/p")
    [ ${#options[@]} = 0 ] || firewall-cmd --quiet "$policy" "${options[@]}"
    mapfile -t options < <(comm -13 <(echo "$wanted") <(echo "$present") | sed -n "s/^$policy\t/--remove-/p")
    [ ${#options[@]} = 0 ] || firewall-cmd --quiet "$policy" "${options[@]}"
  done
}

# firewalld 2 applies no policy between two interfaces that are in no zone, such as eth0 and a pod network's bridge.
# So the pods' ranges get a zone, unless the owner has put them in one: a source can be in only one.
# The file is rewritten only if its sources are wrong, so that the owner can open further ports to pods in it.
ensure_pods_zone() {
  local range source zone sources='' file=/etc/firewalld/zones/slipway-pods.xml
  : >"$firewalld_state/pod-sources"
  for range in "${pod_ranges[@]}"; do
    source="<source address=\"$range\"/>"
    echo "$source" >>"$firewalld_state/pod-sources"
    zone=$(firewall-offline-cmd "--get-zone-of-source=$range" 2>/dev/null) || zone=slipway-pods
    [ "$zone" != slipway-pods ] || sources+="  $source"$'\n'
  done
  if [ -e "$file" ] && [ "$(grep '^  <source ' "$file")" = "${sources%$'\n'}" ]; then return 0; fi
  write_file firewalld "$file" 644 $'<?xml version="1.0" encoding="utf-8"?>\n<zone>\n'"$sources"$'</zone>\n'
  was_intact=false
}

# open_firewalld RULE...: writes $firewalld_files, which alternates paths below /etc/firewalld and their contents.
open_firewalld() {
  local index services loaded=$firewalld_state/loaded-services
  mkdir -p "$firewalld_state"
  for ((index = 0; index < ${#firewalld_files[@]}; index += 2)); do
    write_file firewalld "/etc/firewalld/${firewalld_files[index]}" 644 "${firewalld_files[index + 1]}"
  done
  ensure_pods_zone
  firewalld_runs || return 0
  services=$(cat /etc/firewalld/services/slipway-*.xml | sha256sum)
  # A reload may drop kube-proxy's rules until it writes them again, so a mere change of members avoids one.
  if $was_intact && [ "$(cat "$loaded" 2>/dev/null)" = "$services" ]; then
    sync_firewalld_rules "$@"
  else
    reload_firewalld
    echo "$services" >"$loaded"
  fi
}

close_firewalld() {
  [ -d "$firewalld_state" ] || return 0
  release firewalld
  # firewall-cmd keeps such a copy of each file that the owner changes through it.
  rm -f /etc/firewalld/{zones,policies,services}/slipway-*.xml.old
  if firewalld_runs; then reload_firewalld; fi
  rm -r "$firewalld_state"
}
