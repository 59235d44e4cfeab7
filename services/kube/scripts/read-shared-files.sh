for path in "${shared_files[@]}"; do
  printf '%s\0' "$path"
  cat -- "$path"
  printf '\0'
done
