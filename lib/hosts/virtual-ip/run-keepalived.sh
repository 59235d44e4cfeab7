# This script stays on a master. systemd runs it with `start` and `release`, and keepalived with `check`.
folder=/var/lib/slipway/virtual-ip
run=/run/slipway-virtual-ip

# The interface is looked up at each start, since its name may change at a boot.
start_keepalived() {
  local link
  link=$(ip -o address show to "$own_address" | awk 'NR == 1 { print $2 }')
  if [ -z "$link" ]; then echo "no interface has the address $own_address" >&2 && exit 1; fi
  # shellcheck disable=SC2016 # keepalived expands the parameters. It accepts no link in a program's path.
  printf '$LINK=%s\n$BASH=%s\ninclude %s\n' "$link" "$(readlink -f "$BASH")" "$folder/keepalived.conf" >"$run/keepalived.conf"
  # Where others may write to the check's path, keepalived would drop the check and take the address regardless.
  "$program" --config-test --vrrp --use-file "$run/keepalived.conf" || exit 1
  # With files of its own, it can run beside a keepalived of the host's owner.
  exec "$program" --dont-fork --vrrp --log-console --no-syslog --use-file "$run/keepalived.conf" \
    --pid "$run/keepalived.pid" --vrrp_pid "$run/vrrp.pid"
}

# A keepalived that is killed leaves the address behind, and another master takes it too.
release_address() {
  ip -o address show to "$virtual_ip" | while read -r _ link _ range _; do ip address delete "$range" dev "$link"; done
}

# The request goes to this host alone and carries no secret, so the server's certificate is not checked.
ask_api_server() {
  curl --disable --silent --insecure --noproxy '*' --max-time 3 --output /dev/null --write-out '%{http_code}' "$@" \
    "https://127.0.0.1:$port/readyz"
}

is_api_server_ready() {
  local status client=/etc/kubernetes/pki/apiserver-kubelet-client
  status=$(ask_api_server)
  # An API server without anonymous access tells only a known client whether it is ready.
  if [[ $status == 40[13] ]]; then status=$(ask_api_server --cert $client.crt --key $client.key); fi
  [ "$status" = 200 ]
}

case $1 in
  start) start_keepalived ;;
  release) release_address ;;
  check) is_api_server_ready ;;
esac
