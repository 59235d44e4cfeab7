# Puts what serve-layer.sh sends on standard input. Any failure shows up later as a wrong digest.
export key
exec < <(curl --disable --silent --show-error --globoff --noproxy '*' --connect-timeout 3 --speed-time 20 "http://$place/" |
  openssl enc -d -aes-128-ctr -md sha256 -bufsize 262144 -pass env:key 2>/dev/null | head -c "$size")
