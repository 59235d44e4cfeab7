# From here on, an interrupted attempt leaves a host that must be wiped.
rm "$state/registered"
sync_files "$state"
