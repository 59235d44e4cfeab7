# A script may have kept running while the host was unreachable. It must end before its work is undone.
[ ! -e "$state/lock" ] || flock -w 30 "$state/lock" true || true
{
  if [ "$source" = pods ]; then
    # The newest logs come last, because only the end of the output is kept.
    find /var/log/pods -name '*.log' -printf '%T@ %p\n' 2>/dev/null | sort -n | tail -n 8 | while read -r _ file; do
      echo "==> $file"
      tail -n 30 -- "$file" | cut -c1-400 | tail -c 1800
    done || true
  else
    echo "==> journal of $source"
    journalctl --unit "$source" --lines 200 --no-pager | cut -c1-400 | tail -c 15000
  fi
} >&2
