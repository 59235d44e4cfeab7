umask 077
folder=${path%/*}
if $is_k0s; then
  mkdir -p -- "$partial.d"
  k0s backup "--save-path=$partial.d"
  mv -- "$partial.d"/* "$partial"
fi
sync_files "$partial"
mv -f -- "$partial" "$path"
rm -rf -- "$folder"/*.partial{,.d}
# The three newest backups are kept.
find "$folder" -name '*.tar.gz' -printf '%T@ %f\n' | sort -rn | tail -n +4 | while read -r _ name; do rm -- "$folder/$name"; done
