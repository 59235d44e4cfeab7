# Sourced by every script here, once it has set `part` to a name such as containerd or kube.
# Whatever a part changes is first noted in its ledger, and `restore_*` puts back exactly that.
set -euo pipefail
shopt -s nullglob dotglob
umask 022
export PATH=/usr/sbin:/usr/bin:/sbin:/bin:/usr/local/bin

# shellcheck disable=SC2034 # The scripts that source this file read it.
rootfs=$(cd -- "$(dirname -- "${BASH_SOURCE[0]}")/.." && pwd)
ledgers=/var/lib/slipway-image
# shellcheck disable=SC2154 # The script that sources this file sets `part`.
ledger=$ledgers/$part
# A part's programs and settings are copied here, so that it starts at boot whatever happens to the rootfs.
home=/opt/slipway-image/$part

fail() {
  printf '%s\n' "$*" >&2
  exit 1
}

exists() {
  [ -e "$1" ] || [ -L "$1" ]
}

# sync_files PATH...: without -d, uutils syncs every file system, and hangs on a dead network mount.
sync_files() {
  sync -d -- "$@"
}

# copy_synced SOURCE TARGET: for a copy that a power cut must not empty, because its source is about to go or change.
copy_synced() {
  cp -aT -- "$1" "$2"
  if [ -f "$2" ] && [ ! -L "$2" ]; then sync_files "$2"; fi
}

# edit_file PATH SED_ARGUMENT...: `sed -i` does not sync, so a power cut could leave the owner's file empty.
edit_file() {
  local file
  file=$(readlink -f -- "$1")
  cp -a -- "$file" "$file.slipway-new"
  sed "${@:2}" "$file" >"$file.slipway-new"
  sync_files "$file.slipway-new"
  mv -fT -- "$file.slipway-new" "$file"
}

# note_shared FOLDER...: notes folders that others may write to as well. A new one is removed only if it is empty.
note_shared() {
  local folder
  mkdir -p "$ledger"
  for folder; do
    while [ ! -e "$folder" ]; do
      echo "$folder" >>"$ledgers/new-folders"
      sync_files "$ledgers/new-folders"
      folder=$(dirname -- "$folder")
    done
  done
}

# note PATH...: records what is there now. Of a folder, that is its mode and the names in it.
note() {
  local path entry
  for path; do
    entry=$ledger/paths/${path//\//%}
    [ ! -s "$entry/path" ] || continue
    rm -rf "$entry"
    mkdir -p "$entry"
    if [ -d "$path" ]; then
      ls -A -- "$path/" >"$entry/names"
      stat -Lc %a -- "$path" >"$entry/mode"
    elif exists "$path"; then
      copy_synced "$path" "$entry/original"
    fi
    note_shared "$(dirname -- "$path")"
    echo "$path" >"$entry/path.new"
    # If a power cut emptied a note, the owner's files would be mistaken for the image's.
    sync_files "$entry"/{path.new,name[s],mod[e]} "$entry"
    mv "$entry/path.new" "$entry/path"
    sync_files "$entry" "$ledger/paths"
  done
}

is_same() {
  [ -f "$2" ] || return 1
  # A minimal Red Hat host has no cmp.
  if command -v cmp >/dev/null; then cmp -s -- "$1" "$2"; else [ "$(sha256sum <"$1")" = "$(sha256sum <"$2")" ]; fi
}

# place SOURCE TARGET MODE: renaming last leaves a running program, or a cut-off copy, harmless.
place() {
  if [[ $2 == "$home"/* ]]; then note "$home"; else note "$2"; fi
  if is_same "$1" "$2"; then return; fi
  mkdir -p -- "$(dirname -- "$2")"
  install -m "$3" -- "$1" "$2.slipway-new"
  sync_files "$2.slipway-new"
  mv -fT -- "$2.slipway-new" "$2"
}

# place_folder FOLDER: copies a folder of programs into the part's home.
place_folder() {
  local file
  while IFS= read -r file; do place "$1/$file" "$home/$file" 755; done < <(find "$1" -type f -printf '%P\n')
}

# place_text TARGET MODE: writes a file from standard input.
place_text() {
  mkdir -p "$ledger"
  (umask 077 && cat >"$ledger/text")
  place "$ledger/text" "$1" "$2"
  rm "$ledger/text"
}

# fill TEMPLATE NAME=VALUE...: prints the file with each @NAME@ replaced.
fill() {
  local text pair
  text=$(<"$1")
  shopt -u patsub_replacement 2>/dev/null || true
  for pair in "${@:2}"; do text=${text//"@${pair%%=*}@"/${pair#*=}}; done
  printf '%s\n' "$text"
}

# mounts_under PATH: prints the mount points at or below the path, the deepest first.
mounts_under() {
  awk -v top="$(readlink -m -- "$1")" '$2 == top || index($2, top "/") == 1 { print $2 }' /proc/self/mounts | sort -r
}

remove() {
  local mount
  if [ ! -L "$1" ]; then
    while IFS= read -r mount; do umount -- "$(printf '%b' "${mount//\\/\\0}")" || true; done < <(mounts_under "$1")
    [ -z "$(mounts_under "$1")" ] || fail "cannot remove $1, because something is still mounted there"
  fi
  rm -rf --one-file-system -- "$1" "$1.slipway-new"
}

restore_paths() {
  local entry path child
  for entry in "$ledger/paths"/*; do
    [ -s "$entry/path" ] || continue
    path=$(<"$entry/path")
    [[ $path == /?*[!/] ]] || fail "$entry/path is damaged; remove that folder, and undo by hand what its name says"
    # The owner has since given the runtime's data a disk of its own, which stays mounted.
    if [[ $path == /var/lib/* ]] && mountpoint -q -- "$path"; then echo lost+found >>"$entry/names"; fi
    if [ -e "$entry/names" ]; then
      for child in "$path"/*; do grep -qxF -- "${child##*/}" "$entry/names" || remove "$child"; done
      # containerd changes the mode of its folders.
      if [ -s "$entry/mode" ] && [ -d "$path" ]; then chmod "$(<"$entry/mode")" -- "$path"; fi
    else
      remove "$path"
      if exists "$entry/original"; then copy_synced "$entry/original" "$path"; fi
    fi
    rm "$entry/path"
  done
  if [ -e "$ledgers/new-folders" ]; then
    # A folder that is not empty stays: another part's files, or the owner's, are still in it.
    sort -ru "$ledgers/new-folders" | xargs -rd '\n' rmdir -- 2>/dev/null || true
  fi
}

# note_settings NAME...: records the values of kernel settings, which are named by their paths below /proc/sys.
note_settings() {
  local name
  mkdir -p "$ledger"
  for name; do
    if [ -e "/proc/sys/$name" ] && ! grep -qs "^$name " "$ledger/settings"; then
      echo "$name $(<"/proc/sys/$name")" >>"$ledger/settings"
      sync_files "$ledger/settings"
    fi
  done
}

restore_settings() {
  local name value
  [ -e "$ledger/settings" ] || return 0
  while read -r name value; do
    if [ -e "/proc/sys/$name" ] && [ "$(<"/proc/sys/$name")" != "$value" ]; then echo "$value" >"/proc/sys/$name"; fi
  done <"$ledger/settings"
}

# Every uninstaller calls this last.
close_ledger() {
  local others
  rm -rf "$ledger"
  others=("$ledgers"/*/)
  if [ ${#others[@]} = 0 ]; then rm -rf "$ledgers"; fi
}
