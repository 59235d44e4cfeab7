# This script comes before the other scripts that read facts, since they call these tools too.
for tool in "${tools[@]}"; do
  if command -v "$tool" >/dev/null; then continue; fi
  echo "missing=$tool"
  # Preflight must report the missing tool, so on a new host the other scripts go on after an error.
  [ -e "$state/owner" ] || set +e
done
