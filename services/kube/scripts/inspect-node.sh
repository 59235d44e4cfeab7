uname -n
cri_socket
link=$(ip -o address show to "$address" | awk 'NR == 1 { print $2 }')
[[ $address == *:* ]] && other_family=-4 || other_family=-6
ip -o "$other_family" address show scope global |
  awk -v link="$link" '$2 == link && !/temporary|deprecated/ && !found { sub(/\/.*/, "", $4); found = $4 } END { print found }'
if has_node_files; then cat "$state/joined" 2>/dev/null || true; fi
