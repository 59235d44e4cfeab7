# Follows place-hardening-files.sh on a node that has joined.
flush
if ${is_unit_changed:-false}; then systemctl daemon-reload; fi
# The kubelet reads its certificate, and its drop-in sets the files' modes, when it starts. Pods keep running.
if ${is_unit_changed:-false} || [ -n "$serving_key" ]; then systemctl try-restart kubelet; fi
