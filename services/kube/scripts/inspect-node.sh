# An earlier delivery of this step may still be at work.
flock "$state/lock" true
uname -n
cri_socket
if has_node_files; then cat "$state/joined" 2>/dev/null || true; fi
