# A pause image has no shell, so the host's own programs run in the pod's network namespace.
# Without a container_id they stay in the host's.
export LC_ALL=C
pid=$$
if [ -n "$container_id" ]; then
  # Every runtime names a container's cgroup after its id. A process may end while grep reads.
  pid=$(printf '%s\0' /proc/[0-9]*/cgroup | { xargs -0 grep -lsF -- "$container_id" || true; } | awk -F/ 'NR == 1 { print $3 }')
  if [ -z "$pid" ] || [ "/proc/$pid/ns/net" -ef /proc/self/ns/net ]; then
    echo absent
    exit 0
  fi
fi

# in_pod CODE ARGUMENT...
in_pod() {
  nsenter --target "$pid" --net -- timeout "$timeout_seconds" bash --norc -c "$@"
}
