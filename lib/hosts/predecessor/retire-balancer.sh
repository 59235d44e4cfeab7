# Removes the earlier tool's static pods, once nothing on this host calls the API through them. Copies are kept.
SECONDS=0
while clients=$(print_balancer_clients) && [ -n "$clients" ]; do
  [ "$SECONDS" -lt 60 ] || fail "these programs still call the API through the earlier balancer, which stays: ${clients//$'\n'/, }"
  sleep 1
done
while read -r _ manifest; do
  copy_below "$edited_copies/retired" "$manifest"
  rm -f -- "$manifest"
  echo "removed $manifest, and kept a copy in $edited_copies/retired"
done < <(print_balancers)
flush
# Only lvscare keeps these rules current. Without ipvsadm they last until the next boot, and nothing uses them.
if command -v ipvsadm >/dev/null; then
  for port in 6443 "$registry_port"; do ipvsadm --delete-service --tcp-service "$usual_lvscare_address:$port" 2>/dev/null || true; done
fi
