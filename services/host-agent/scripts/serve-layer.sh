# Serves a layer, encrypted, until standard input ends. It prints a line once it listens.
for tool in openssl systemd-socket-activate; do command -v $tool >/dev/null || fail "the serving host has no $tool"; done
# The file is held open, since this host may delete it before the other host has fetched it.
exec 5<"$incoming/$name"
export key
# shellcheck disable=SC2016 # The bash that answers a request expands these variables.
answer='while read -rt 10 line && [ ${#line} -gt 1 ]; do :; done
  printf "HTTP/1.0 200 OK\r\n\r\n"
  exec openssl enc -aes-128-ctr -md sha256 -bufsize 262144 -pass env:key <"$0"'
set -m
systemd-socket-activate --listen "$place" --accept --inetd --setenv key --setenv PATH \
  "$BASH" -c "$answer" "/proc/$$/fd/5" </dev/null >/dev/null 2>&1 &
server=$!
trap 'kill -- -$server' EXIT
until listens "$address" "${place##*:}"; do
  kill -0 $server && [ $SECONDS -lt 10 ] || fail "the serving host cannot listen on $place"
  sleep 0.01
done
echo listening
cat >/dev/null
