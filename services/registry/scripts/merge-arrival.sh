[ -d "$arrivals/$arrival" ] || exit 0
# Files that fail their checksum are removed, or they would fail the next merge too.
trap 'remove_tree "$arrivals/${arrival%%/*}"' EXIT
merge_into_store "$arrivals/$arrival"
