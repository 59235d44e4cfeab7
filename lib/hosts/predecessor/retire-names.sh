# Removes the earlier tool's lines for the API and the registry from /etc/hosts. Slipway's lines are there already, and
# connections that are open stay so.
for name in "${names[@]}"; do
  grep -qE "[[:space:]]${name//./\\.} # slipway:" /etc/hosts || fail "/etc/hosts lacks Slipway's line for $name"
done
remove_hosts_lines "$(print_foreign_hosts_lines "${names[@]}" | sed 's/ .*/d/')"
