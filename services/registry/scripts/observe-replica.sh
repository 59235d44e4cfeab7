[ -e "$state/registry" ] || exit 0
echo "installed=yes"
! listens "$address" "$port" || echo "serving=yes"
files=$(list_store)
echo "contents=$(cut -d' ' -f1,2 <<<"$files" | sha256sum | cut -c1-64)"
echo "tags=$(grep -c ' sha256:' <<<"$files")"
echo "lost=$(cut -d' ' -f1 <<<"$files" | comm -13 - "$state/registry-files" 2>/dev/null | wc -l)"
