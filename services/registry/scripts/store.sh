# Functions for a replica's files, which are in the layout of Docker Distribution.
store=$rootfs/registry/docker/registry/v2
arrivals=$rootfs/registry/.incoming
export LC_ALL=C

# Prints "PATH SIZE TIME" for each blob and whole link, and "PATH DIGEST TIME" for each tag.
list_store() (
  cd -- "$store" 2>/dev/null || exit 0
  # Uploads come and go meanwhile, and an empty store lacks these folders.
  {
    find repositories -path '*/_manifests/tags/*/current/link' -exec grep -aHxE 'sha256:[0-9a-f]{64}' {} + || true
    find blobs repositories -name _uploads ! -path '*/_manifests/*' -prune -o -type f -printf '%p %s %T@\n' || true
  } 2>/dev/null | awk '
    NF == 1 { colon = index($1, ":"); tags[substr($1, 1, colon - 1)] = substr($1, colon + 1); next }
    NF != 3 || $1 !~ /^[A-Za-z0-9._\/-]+$/ { next }
    $1 ~ /\/_manifests\/tags\/[^\/]+\/current\/link$/ { if ($1 in tags) print $1, tags[$1], $3; next }
    $1 ~ /^blobs\/sha256\/..\/[0-9a-f]+\/data$/ || ($1 ~ /\/link$/ && $2 == 71)' | sort
)

# Saves the list of the store's files. A listed file that is missing later has been lost.
note_holdings() {
  list_store | cut -d' ' -f1 >"$state/registry-files.new"
  sync_files "$state/registry-files.new"
  mv -f "$state/registry-files.new" "$state/registry-files"
}

# Takes the lock that every step holds on the host. Scripts that change the store outside an operation need it.
lock_host() {
  exec 9>>"$state/lock"
  flock -w 600 9 || fail "a step of an operation is still running on this host"
}

# merge_into_store FOLDER: moves blobs first and tags last, so that a client never sees half an image.
merge_into_store() (
  local tag
  cd -- "$1"
  mkdir -p -- "$store"
  if [ -d blobs ]; then
    find blobs -type f -name data | awk -F/ '{ print $4 "  " $0 }' | sha256sum --check --quiet
    sync -f .
    cp -al --remove-destination blobs "$store"
  fi
  [ -d repositories ] || exit 0
  find repositories -path '*/_manifests/tags/*/current/link' >tags
  tar --create --anchored --no-wildcards --exclude-from tags repositories | tar --extract --directory "$store"
  while read -r tag; do
    # A newer tag in the store is kept.
    if ! [ "$store/$tag" -nt "$tag" ] || ! grep -qaxE 'sha256:[0-9a-f]{64}' "$store/$tag"; then
      mv -f -- "$tag" "$store/$tag"
    fi
  done <tags
)
