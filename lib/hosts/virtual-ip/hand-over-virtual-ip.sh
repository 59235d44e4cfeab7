# A restart passes the address on, and no master takes it from a healthy holder. So nothing has to be undone later,
# wherever the operation ends.
if holds_virtual_ip && [ -e "$virtual_ip_state/has-peers" ]; then
  systemctl try-restart "$virtual_ip_unit"
  # If no other master is ready, the address comes back here.
  SECONDS=0
  until listens "$(<"$virtual_ip_state/address")" "$port" || [ "$SECONDS" -ge 10 ]; do sleep 0.1; done
fi
