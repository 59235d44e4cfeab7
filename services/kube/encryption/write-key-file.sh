# Replaces the master's encryption keys, unless the file has changed since it had the digest $earlier_digest.
digest=$({ cat -- "$key_file" 2>/dev/null || true; } | sha256sum | cut -c1-64)
[ "$digest" != "$(printf %s "$content" | sha256sum | cut -c1-64)" ] || exit 0
[ "$digest" = "$earlier_digest" ] || fail "$key_file has changed since Slipway read it, and was left as it is"
if $needs_restart; then
  # The marker comes first, so that after a power cut too the file never counts as loaded before it is.
  put_file "$keys_await_restart" 600 ""
  flush
fi
put_file "$key_file" 600 "$content"
flush
