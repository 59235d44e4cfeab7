for folder in ${folders[@]+"${folders[@]}"}; do
  while [ ! -d "$folder" ]; do folder=$(dirname -- "$folder"); done
  # Of mounts on top of each other, the last is the one in use.
  mount=$(findmnt --raw --noheadings --output TARGET,FSTYPE,OPTIONS --target "$folder" | tail -n 1 || true)
  echo "disk $(stat -Lc %d -- "$folder") $(($(stat -fc '%a * %S' -- "$folder"))) $mount"
done

for program in ${programs[@]+"${programs[@]}"}; do command -v "$program" >/dev/null || echo "missing-program $program"; done

release=$(uname -r)
[ -e "/lib/modules/$release/modules.dep" ] && has_modules=true || has_modules=false
echo "kernel $release $has_modules"

# module_state NAME: prints present, disabled or missing. It loads nothing.
module_state() {
  local steps
  if [ -d "/sys/module/$1" ] || { [ "$1" = overlay ] && grep -qw overlay /proc/filesystems; } ||
    { [ "$1" = br_netfilter ] && [ -e /proc/sys/net/bridge/bridge-nf-call-iptables ]; }; then
    echo present
  elif ! $has_modules; then
    # The other modules may be built in, or be loaded on first use by the machine that a container runs on.
    case $1 in overlay | br_netfilter) echo missing ;; *) echo present ;; esac
  elif ! command -v modprobe >/dev/null || ! steps=$(modprobe --dry-run --verbose "$1" 2>/dev/null); then
    echo missing
  elif grep -qE '^install +[a-z/]*(true|false) *$' <<<"$steps"; then
    echo disabled
  else
    echo present
  fi
}

for names in ${modules[@]+"${modules[@]}"}; do
  states=$(for name in ${names//|/ }; do module_state "$name"; done)
  case $states in
    *present*) ;;
    *disabled*) echo "disabled-module $names" ;;
    *) echo "missing-module $names" ;;
  esac
done

if $reads_network; then
  # Behind systemd-resolved or NetworkManager's dnsmasq, /etc/resolv.conf names only a local stub.
  cat /etc/resolv.conf /run/systemd/resolve/resolv.conf /run/NetworkManager/no-stub-resolv.conf 2>/dev/null |
    awk '$1 == "nameserver" { print "resolver", $2 }' || true
  ip -o address show | sed 's/^/address /'
  # VPNs such as Tailscale keep their routes in tables of their own. A router may have a million.
  for family in -4 -6; do ip -o "$family" route show table all 2>/dev/null | sed 's/^/route /; 5000q' || true; done
fi

# knock ADDRESS PORT: prints open, refused or blocked.
knock() {
  local answer
  # shellcheck disable=SC2016 # The inner bash expands its arguments.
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
