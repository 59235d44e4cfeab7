# Stopping the master sets etcd's data aside, and then etcd gets the snapshot's.
free_bytes() {
  local folder=$1
  while [ ! -d "$folder" ]; do folder=$(dirname -- "$folder"); done
  echo $(($(stat -f -c '%a * %S' -- "$folder")))
}

require_room() {
  [ "$(free_bytes "$1")" -ge "$2" ] || fail "no space left on device for $1: $2 bytes are needed, $(free_bytes "$1") are free"
}

freed=0
if [ -d "$etcd_data/member" ] && [ "$(stat -c %m -- "$etcd_data/")" != "$(stat -c %m -- "$rootfs/")" ]; then
  freed=$(du -sB1 -- "$etcd_data/member" 2>/dev/null | cut -f1 || true)
  require_room "$rootfs" "$freed"
fi
# etcd also reserves two log files of 64 MB.
require_room "$etcd_data" $((snapshot_bytes + 128000000 - freed))
