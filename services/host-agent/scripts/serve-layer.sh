# Serves a layer, encrypted, until standard input ends. It prints a line once it listens.
for tool in openssl systemd-socket-activate; do command -v $tool >/dev/null || fail "it has no $tool"; done
# By its descriptor, since the host may be done with the file before the other has fetched it.
exec 5<"$incoming/$name"
export key
answer='while read -rt 10 line && [ ${#line} -gt 1 ]; do :; done
  printf "HTTP/1.0 200 OK\r\n\r\n"
  exec openssl enc -aes-128-ctr -md sha256 -bufsize 262144 -pass env:key <"$0"'
set -m
systemd-socket-activate --listen "$place" --accept --inetd --setenv key --setenv PATH \
  "$BASH" -c "$answer" "/proc/$$/fd/5" </dev/null >/dev/null 2>&1 &
server=$!
trap 'kill -- -$server' EXIT
until listens "$address" "${place##*:}"; do
  kill -0 $server && [ $SECONDS -lt 10 ] || fail "it cannot listen on $place"
  sleep 0.01
done
echo listening
cat >/dev/null
