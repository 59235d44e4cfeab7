for folder in ${folders[@]+"${folders[@]}"}; do
  while [ ! -d "$folder" ]; do folder=$(dirname -- "$folder"); done
  echo "disk $(stat -Lc %d -- "$folder") $(($(stat -fc '%a * %S' -- "$folder")))"
done

# knock ADDRESS PORT: prints open, refused or blocked.
knock() {
  local answer
  if answer=$(LC_ALL=C timeout 5 bash --norc -c ': <"/dev/tcp/$0/$1"' "$1" "$2" 2>&1); then
    echo open
  elif [[ $answer == *refused* ]]; then
    echo refused
  else
    echo blocked
  fi
}

icmp_refusals() {
  cat /proc/net/snmp /proc/net/snmp6 2>/dev/null | awk '
    /^Icmp:/ { if (column) count += $column; else for (i = 1; i <= NF; i++) if ($i == "InDestUnreachs") column = i }
    /^Icmp6InDestUnreachs/ { count += $2 }
    END { print count }' || true
}

# Nothing listens yet, so a refusal is the usual answer. A host refuses by TCP, a firewall by ICMP, which the kernel counts.
is_rejected() {
  local before
  for _ in 1 2 3 4 5; do
    before=$(icmp_refusals)
    [ "$(knock "$1" "$2")" != blocked ] || return 0
    [ "$(icmp_refusals)" != "$before" ] || return 1
  done
}

before=$(icmp_refusals)
answers=$(
  set -- ${targets[@]+"${targets[@]}"}
  while [ $# -gt 0 ]; do
    echo "$(knock "$1" "$2") $1 $2" &
    shift 2
  done
)
after=$(icmp_refusals)
while read -r answer address port; do
  if [ "$answer" = blocked ] || { [ "$answer" = refused ] && [ "$before" != "$after" ] && is_rejected "$address" "$port"; }; then
    echo "blocked $address $port"
  fi
done <<<"$answers"
