# Sent ahead of every script that Slipway runs on a host.
set -euo pipefail
shopt -s nullglob dotglob
umask 022
export PATH=/sbin:/bin:/usr/sbin:/usr/bin:/usr/local/bin
# With these variables set, each new bash could run the login's startup files again.
unset SSH_CLIENT SSH2_CLIENT BASH_ENV
state=/var/lib/slipway

fail() {
  printf '%s\n' "$*" >&2
  exit 1
}

# Prints the mount table. A reading can skip a mount while another is being removed, so two readings must agree.
list_mounts() {
  local table='' again
  while again=$(</proc/self/mounts) && [ "$again" != "$table" ]; do table=$again; done
  printf '%s\n' "$table"
}

# mounts_under PATH: prints the mount points at or below the path, the deepest first.
mounts_under() {
  local top target
  top=$(readlink -m -- "$1")
  list_mounts | while read -r _ target _; do
    printf -v target '%b' "${target//\\/\\0}"
    if [[ $target == "$top" || $target == "$top"/* ]]; then printf '%s\n' "$target"; fi
  done | sort -r
}

remove_tree() {
  local mounts=
  [ -L "$1" ] || mounts=$(mounts_under "$1")
  [ -z "$mounts" ] || fail "cannot remove $1, because these file systems are still mounted there: $mounts"
  rm -rf --one-file-system -- "$1"
}

# link_or_copy PATH FOLDER: prefers hard links, which take no space but work only within one mount.
link_or_copy() {
  cp -al -- "$1" "$2" 2>/dev/null || { remove_tree "$2/${1##*/}" && cp -a -- "$1" "$2"; }
}

# has_line FILE LINE: uses only shell builtins, because every step calls it.
has_line() {
  local line
  [ -e "$1" ] || return 1
  while IFS= read -r line || [ -n "$line" ]; do
    [ "$line" != "$2" ] || return 0
  done <"$1"
  return 1
}

is_owned_by() {
  has_line "$state/owner" "id=$1"
}

cri_socket() {
  local socket=/run/containerd/containerd.sock
  if [ -s /etc/sealerio/cri/socket-path ]; then socket=$(</etc/sealerio/cri/socket-path); fi
  # kubeadm takes any other spelling of the dockershim socket for a remote runtime.
  if [[ $socket == */dockershim.sock ]]; then echo /var/run/dockershim.sock; else echo "unix://${socket#unix://}"; fi
}

# Prints controller or worker on a node of k0s, and nothing on any other.
k0s_role() {
  cat "$state/k0s" 2>/dev/null || true
}

# static_pod_flag POD FLAG: prints the flag's value, or nothing.
static_pod_flag() {
  sed -n "s/^ *- --$2=//p" "/etc/kubernetes/manifests/$1.yaml" 2>/dev/null || true
}

# Fails on a node that has lost files which only a new join can restore.
has_node_files() {
  local etcd_data
  case $(k0s_role) in
    controller) [ -s /var/lib/k0s/kubelet.conf ] && [ -d /var/lib/k0s/etcd/member ] && return 0 || return 1 ;;
    worker) [ -s /var/lib/k0s/kubelet.conf ] && return 0 || return 1 ;;
  esac
  etcd_data=$(static_pod_flag etcd data-dir)
  [ -s /etc/kubernetes/kubelet.conf ] && [ -s /etc/kubernetes/pki/ca.crt ] &&
    { [ -z "$etcd_data" ] || [ -d "$etcd_data/member" ]; }
}

# listens ADDRESS PORT: succeeds if a TCP connection is accepted there.
listens() {
  # shellcheck disable=SC2016 # The inner bash expands its arguments.
  timeout 3 bash -c ': <"/dev/tcp/$0/$1"' "$1" "$2" 2>/dev/null
}

# is_fenced INSTALLATION EPOCH: succeeds if a later holder of the cluster's lease has run a step on this host.
is_fenced() {
  local installation epoch
  [ -s "$state/fence" ] && read -r installation epoch <"$state/fence" || return 1
  [ "$installation" = "$1" ] && [ "$epoch" -gt "$2" ]
}

# sync_files PATH...: without -d, uutils syncs every file system, and hangs on a dead network mount.
# GNU coreutils before 8.24 lacks the option.
sync_files() {
  sync -d -- "$@" 2>/dev/null || sync -- "$@"
}

# Makes what has been written outlast a power cut. Syncing every file system would hang on a dead network mount.
flush() {
  local line path rootfs='' paths=()
  if [ -e "$state/owner" ]; then
    while IFS= read -r line; do [[ $line != rootfs=* ]] || rootfs=${line#*=}; done <"$state/owner"
  fi
  for path in "$state" /etc /usr /opt /var/lib /var/lib/kubelet "$rootfs"; do
    [ ! -e "$path" ] || paths+=("$path")
  done
  sync -f -- "${paths[@]}" 2>/dev/null || sync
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

# put_file PATH MODE CONTENT: renaming last keeps the old file whole if the write is cut off.
# Slipway keeps the digest of a claimed file, and copies it aside first if the owner has edited it.
put_file() {
  local is_recorded=false
  mkdir -p -- "$(dirname -- "$1")"
  (umask 077 && printf '%s' "$3" >"$1.slipway-new")
  chmod "$2" -- "$1.slipway-new"
  # A power cut could otherwise keep the name and lose the content.
  sync_files "$1.slipway-new"
  if is_claimed "$1"; then
    is_recorded=true
    have_same_content "$1" "$1.slipway-new" || copy_aside_edited "$1"
  fi
  mv -fT -- "$1.slipway-new" "$1"
  if $is_recorded; then record_files "$1"; fi
}

set_running_name() {
  if command -v hostname >/dev/null; then hostname "$1"; else echo "$1" >/proc/sys/kernel/hostname; fi
}

# The variables are exported, since arguments of `env` would show in the process list.
bash_with_image_env() (
  cd -- "$1"
  shift
  set -- "$BASH" "$@"
  reveal_http_proxy
  export "${image_env[@]}"
  lengthen_no_proxy
  exec "$@"
)

# run_image_script NAME ARGUMENT...
run_image_script() {
  watch_files bash_with_image_env "$rootfs/scripts" "$rootfs/scripts/$1" "${@:2}"
}

# An install that stopped early may not have copied the image's uninstall scripts to the host.
run_image_script_if_present() {
  if [ -e "$rootfs/scripts/$1" ]; then run_image_script "$@"; fi
}

# run_user_script TEXT
run_user_script() {
  bash_with_image_env "$rootfs" /dev/fd/3 3< <(printf '%s\n' "$1")
}
