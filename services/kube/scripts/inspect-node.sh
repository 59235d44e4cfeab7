# An earlier delivery of this step may still be joining the host.
[ ! -e "$state/lock" ] || flock "$state/lock" true
# A host that was renamed after it joined keeps its Node's name.
{ [ -e "$state/joined" ] && flag_value hostname-override "$(read_kubelet_flags)"; } || uname -n
cri_socket
link=$(ip -o address show to "$address" | awk 'NR == 1 { print $2 }')
[[ $address == *:* ]] && other_family=-4 || other_family=-6
ip -o "$other_family" address show scope global |
  awk -v link="$link" '$2 == link && !/temporary|deprecated/ && !found { sub(/\/.*/, "", $4); found = $4 } END { print found }'
if has_node_files; then
  # shellcheck disable=SC2005 # echo prints exactly one line for each marker, even a missing one.
  for mark in joined registered; do echo "$(cat "$state/$mark" 2>/dev/null)"; done
fi
