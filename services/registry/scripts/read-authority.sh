if [ -s "$state/registry-ca.crt" ] && [ -s "$state/registry-ca.key" ]; then
  cat "$state/registry-ca.crt"
  printf '\0'
  cat "$state/registry-ca.key"
fi
