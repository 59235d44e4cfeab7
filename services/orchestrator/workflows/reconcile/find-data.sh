# Prints the index of each of `paths` that holds a file. Empty folders do not count: the kubelet makes them by itself.
for index in "${!paths[@]}"; do
  # A path that cannot be read in time, as on a hung mount, may hold data too.
  status=0
  found=$(timeout --kill-after 1 10 find -H "${paths[index]}" ! -type d -print -quit 2>/dev/null) || status=$?
  if [ -n "$found" ] || [ "$status" -ge 124 ]; then echo "$index"; fi
done
