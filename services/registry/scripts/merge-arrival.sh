[ -d "$arrivals/$arrival" ] || exit 0
# What fails its check must not stay to fail the next one.
trap 'remove_tree "$arrivals/${arrival%%/*}"' EXIT
merge_into_store "$arrivals/$arrival"
