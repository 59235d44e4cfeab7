# Slipway keeps a digest of each file that it, kubeadm or the image's scripts write on a host. A file that no longer
# matches its digest has been edited by the owner, and is copied aside before it is overwritten or removed.

# The copies are outside $state, so that they outlast the cleaning of the host.
edited_copies=/var/lib/slipway-edited
# sealer's images write these files. Unlike Slipway's images, they keep no ledger of them.
image_settings=(
  /etc/{containerd/config.toml,docker/daemon.json,nerdctl/nerdctl.toml,crictl.yaml,sysctl.d/k8s.conf}
  {/etc,/lib}/systemd/system/{kubelet,containerd,docker}.service
  /etc/systemd/system/kubelet.service.d/10-kubeadm.conf
)
# sealer removes these when a host leaves. Its init-kube.sh installs them, and the folder /opt/cni.
sealer_kube_files=(
  /etc/sysctl.d/k8s.conf /etc/systemd/system/kubelet.service{,.d/10-kubeadm.conf}
  /usr/bin/{kubeadm,kubelet,kubectl,kubelet-pre-start.sh}
)
# The reference plugins, which sealer's images bring. Any other plugin beside them is the owner's or a pod network's.
reference_cni_plugins=(
  /opt/cni/bin/{bandwidth,bridge,dhcp,dummy,firewall,flannel,host-device,host-local,ipvlan,loopback,macvlan}
  /opt/cni/bin/{portmap,ptp,sbr,static,tap,tuning,vlan,vrf}
)
# An image's uninstaller may remove these folders with all that is in them.
image_folders=(/opt/slipway-image /etc/{containerd,docker,nerdctl} /etc/systemd/system/{kubelet,containerd,docker}.service.d)
declare -A own_digests live_digests

# read_digests PATH...: sets live_digests for the paths that are files. A program is known by its size and time
# instead, since every plan reads the digests and hashing all programs takes seconds.
read_digests() {
  local line path
  live_digests=()
  [ $# -gt 0 ] || return 0
  while IFS= read -r line; do
    path=${line#*  }
    # sha256sum escapes odd names, and marks such a line with a backslash.
    if [[ $line == \\* ]]; then printf -v path '%b' "$path" && line=${line#?}; fi
    live_digests[$path]=${line%%  *}
  done < <(find -H "$@" -maxdepth 0 -type f \( -size +256k -printf '%s-%T@  %p\n' -o -exec sha256sum -- {} + \) 2>/dev/null)
}

load_digests() {
  local entry
  own_digests=()
  if [ -e "$state/digests" ]; then
    while IFS= read -r -d '' entry; do own_digests[${entry#* }]=${entry%% *}; done <"$state/digests"
  else
    infer_digests
  fi
}

save_digests() {
  local path
  for path in "${!own_digests[@]}"; do
    if [ -e "$path" ]; then printf '%s %s\0' "${own_digests[$path]}" "$path"; fi
  done >"$state/digests.new"
  sync_files "$state/digests.new"
  mv -f "$state/digests.new" "$state/digests"
}

# record_files PATH...: records the files, with their present content, as Slipway's own.
record_files() {
  local path
  load_digests
  read_digests "$@"
  for path in "${!live_digests[@]}"; do own_digests[$path]=${live_digests[$path]}; done
  save_digests
}

# Sets ledger_files to the files that the ledger of the image's scripts lists, with the ledger of each as its value.
list_ledger_files() {
  local entry path
  declare -gA ledger_files=()
  for entry in /var/lib/slipway-image/*/paths/*/path; do
    IFS= read -r path <"$entry" || continue
    case $path in
      # Daemons and pod networks write these files by themselves.
      /run/* | /var/lib/* | /opt/cni/* | /etc/docker/key.json) ;;
      *) if [ -f "$path" ] && [ ! -L "$path" ]; then ledger_files[$path]=${entry%/paths/*}; fi ;;
    esac
  done
}

# An earlier release kept no digests. On its hosts, a file counts as edited if it is newer than the marker that was
# written right after it.
infer_digests() {
  local note path marker rootfs
  local -A markers=()
  [ -e "$state/owner" ] || return 0
  rootfs=$(sed -n 's/^rootfs=//p' "$state/owner")
  if [ -e "$state/runtime" ] && [ "$(<"$state/runtime")" != adopted ] && [ ! -d /var/lib/slipway-image ]; then
    for path in "${image_settings[@]}"; do
      if [ -n "$(find "$path" -maxdepth 0 -cnewer "$state/owner" 2>/dev/null)" ]; then markers[$path]=$state/joined; fi
    done
  fi
  for note in "$state/claims"/*/*/path; do
    case $note in
      */registry-client/*) marker=endpoints ;;
      */snapshots/*) marker=snapshots/settings ;;
      *) marker=joined ;;
    esac
    path=$(<"$note")
    [ -L "$path" ] || markers[$path]=$state/$marker
  done
  for note in "${rootfs%/*}/originals"/*/path; do markers[$rootfs/$(<"$note")]=$state/image; done
  list_ledger_files
  for path in "${!ledger_files[@]}"; do markers[$path]=${ledger_files[$path]}; done
  while IFS= read -r -d '' path; do
    markers[/opt/slipway-image/$path]=/var/lib/slipway-image/${path%%/*}
  done < <(find /opt/slipway-image -type f -printf '%P\0' 2>/dev/null)
  if [ -e "$state/kube" ]; then
    marker=$state/joined
    if [ "$state/kubelet-config.fresh" -nt "$marker" ]; then marker=$state/kubelet-config.fresh; fi
    for path in "${node_settings[@]}"; do markers[$path]=$marker; done
    has_line "$state/runtime" adopted || markers[$audit_policy]=$state/joined
    if [ "$state/kubelet-arguments" -nt "$marker" ]; then
      for path in /var/lib/kubelet/{config.yaml,kubeadm-flags.env}; do markers[$path]=$state/kubelet-arguments; done
    fi
  fi
  read_digests "${!markers[@]}"
  for path in "${!live_digests[@]}"; do
    own_digests[$path]=${live_digests[$path]}
    if [ -e "${markers[$path]}" ] && [ "$path" -nt "${markers[$path]}" ]; then own_digests[$path]=unknown; fi
  done
  # Root's kubeconfig was claimed even if it was the owner's, and was written as a copy of admin.conf.
  if has_original "$(claim_note kube "$root_kubeconfig")"; then
    unset 'own_digests[$root_kubeconfig]'
  elif [ -n "${own_digests[$root_kubeconfig]:-}" ] && [ -e /etc/kubernetes/admin.conf ]; then
    own_digests[$root_kubeconfig]=$(sha256sum </etc/kubernetes/admin.conf | cut -d' ' -f1)
  fi
}

have_same_content() {
  [ -f "$1" ] && [ -f "$2" ] && [ "$(sha256sum <"$1")" = "$(sha256sum <"$2")" ]
}

# differs_from_own PATH: compares the digests that load_digests and read_digests have set.
differs_from_own() {
  [ -n "${own_digests[$1]:-}" ] && [ "${live_digests[$1]:-${own_digests[$1]}}" != "${own_digests[$1]}" ] || return 1
  # Copying admin.conf there again, as kubeadm advises after a renewal, is no edit.
  [ "$1" != "$root_kubeconfig" ] || ! have_same_content "$1" /etc/kubernetes/admin.conf
}

is_edited() {
  load_digests
  read_digests "$1"
  differs_from_own "$1"
}

# Sets edited_files to all files of Slipway's that the owner has edited.
list_edited_files() {
  local path
  edited_files=()
  load_digests
  read_digests "${!own_digests[@]}"
  for path in "${!live_digests[@]}"; do
    if differs_from_own "$path"; then edited_files+=("$path"); fi
  done
}

# copy_below FOLDER PATH [SOURCE]: copies the file, or SOURCE in its place, to the same path below a private folder.
copy_below() {
  (umask 077 && mkdir -p -- "$1${2%/*}")
  cp -pL -- "${3:-$2}" "$1$2.slipway-new"
  sync_files "$1$2.slipway-new"
  mv -fT -- "$1$2.slipway-new" "$1$2"
}

# copy_aside PATH [SOURCE]: saves a copy of an edited file, and never overwrites an earlier copy.
copy_aside() {
  local folder number=1 now
  now=$(date -u +%Y%m%dT%H%M%SZ)
  folder=$edited_copies/$now
  while [ -e "$folder$1" ]; do folder=$edited_copies/$now-$((number += 1)); done
  printf '%s\0' "$folder$1" >>"$state/copies"
  sync_files "$state/copies"
  copy_below "$folder" "$@"
  echo "$1 was edited on this host; the edited file is kept as $folder$1" >&2
}

# copy_aside_edited PATH...: saves the edited files at or below the paths, before they are overwritten or removed.
copy_aside_edited() {
  local file path
  list_edited_files
  for file in ${edited_files[@]+"${edited_files[@]}"}; do
    for path; do
      if [[ $file == "$path" || $file == "$path"/* ]]; then copy_aside "$file" && break; fi
    done
  done
  # Inferred digests are saved now, since they could not be inferred again once the markers have changed.
  [ -e "$state/digests" ] || save_digests
}

# print_owners_entries NOTE: for the claim of the folder that holds the rootfs, prints what the owner has since put
# beside Slipway's working folders. Each path ends in a NUL.
print_owners_entries() {
  local entry
  for entry in "$(<"$1/path")"/*; do
    case ${entry##*/} in
      rootfs | previous | originals | incoming | apps | restore | backups | snapshots | snapshot-work | etcd-before-*) ;;
      *) was_there "$1" "$entry" || printf '%s\0' "$entry" ;;
    esac
  done
}

# forget_files PATH: drops the digests at or below the path, so no file there is Slipway's until it is recorded again.
forget_files() {
  local file
  load_digests
  for file in "${!own_digests[@]}"; do
    if [[ $file == "$1" || $file == "$1"/* ]]; then unset 'own_digests[$file]'; fi
  done
  save_digests
}

# write_file GROUP PATH MODE CONTENT: claims and writes a file outside $state. `release GROUP` undoes the write.
write_file() {
  claim "$1" "$2"
  put_file "$2" "$3" "$4"
}

# amend_file PATH CONTENT: saves no copy, because the content is derived from the file and keeps the owner's edits.
amend_file() {
  local file staged is_own=false
  if ! is_edited "$1" && [ -n "${own_digests[$1]:-}" ]; then is_own=true; fi
  file=$(readlink -f -- "$1")
  # The kubelet would run a staged manifest, unless its name starts with a dot.
  staged=${file%/*}/.slipway-new
  cp -a -- "$file" "$staged"
  printf '%s' "$2" >"$staged"
  sync_files "$staged"
  mv -fT -- "$staged" "$file"
  if $is_own; then record_files "$1"; fi
}

# Sets live_digests for every file that kubeadm or the image's scripts may write, and for Slipway's own.
read_watched_files() {
  local path files=()
  list_ledger_files
  while IFS= read -r -d '' path; do files+=("$path"); done < <(
    find "${image_settings[@]}" "${image_folders[@]}" -xdev -type f ! -path /etc/docker/key.json -print0 2>/dev/null
  )
  read_digests "${node_settings[@]}" "${!ledger_files[@]}" "${!own_digests[@]}" ${files[@]+"${files[@]}"}
}

# Compares the copies that watch_files made before its command with the files as they are now, and records the files
# that are new. If the command was cut off, the next script that needs the digests does this.
settle_held_files() {
  local copy path
  [ -d "$state/held" ] || return 0
  list_ledger_files
  while IFS= read -r -d '' copy; do
    path=/${copy#"$state"/held/*/}
    if have_same_content "$copy" "$path"; then
      continue
    elif [[ $copy == "$state/held/edited/"* ]]; then
      copy_aside "$path" "$copy"
    elif [ ! -e "$path" ]; then
      mkdir -p -- "${path%/*}"
      cp -p -- "$copy" "$path"
      sync_files "$path"
    elif [ -z "${ledger_files[$path]:-}" ]; then
      # A ledger would have kept the owner's file, to put it back later.
      copy_aside "$path" "$copy"
    fi
  done < <(find "$state/held" -type f -print0)
  load_digests
  read_watched_files
  for path in "${!live_digests[@]}"; do
    if [ -z "${own_digests[$path]:-}" ] && ! have_same_content "$state/held/added$path" "$path"; then
      own_digests[$path]=${live_digests[$path]}
    fi
  done
  save_digests
  rm -rf "$state/held.new"
  mv -T "$state/held" "$state/held.new"
  rm -rf "$state/held.new"
}

# watch_files COMMAND...: runs a program that knows nothing of the digests, such as kubeadm or an image's script.
# What it writes is recorded. An edited file that it overwrites is copied aside, and a file of the owner's that it
# removes is put back.
watch_files() {
  local path status
  local -A before=()
  settle_held_files
  rm -rf "$state/held.new"
  mkdir -m 700 "$state/held.new"
  load_digests
  read_watched_files
  for path in "${!live_digests[@]}"; do
    before[$path]=${live_digests[$path]}
    if differs_from_own "$path"; then
      copy_below "$state/held.new/edited" "$path"
    elif [ -z "${own_digests[$path]:-}${ledger_files[$path]:-}" ] && [[ " ${node_settings[*]} " != *" $path "* ]]; then
      copy_below "$state/held.new/added" "$path"
    fi
  done
  [ -e "$state/digests" ] || save_digests
  mv -T "$state/held.new" "$state/held"
  # Testing the command with || would switch off errexit inside it.
  set +e
  (set -e && "$@")
  status=$?
  set -e
  settle_held_files
  for path in "${!own_digests[@]}"; do
    if [ "${live_digests[$path]:-}" != "${before[$path]:-}" ]; then own_digests[$path]=${live_digests[$path]:-}; fi
  done
  save_digests
  return "$status"
}

# Removes private keys, encryption keys and the registry's login from the saved copies, when the host leaves.
remove_keys_from_copies() {
  local copy script
  [ -e "$state/copies" ] || return 0
  while IFS= read -r -d '' copy; do
    if [ ! -f "$copy" ] || ! grep -qI . "$copy"; then continue; fi
    script='/-----BEGIN .*PRIVATE KEY-----/ { :key; /-----END .*PRIVATE KEY-----/! { $! { N; b key; }; }; s/-----BEGIN .*PRIVATE KEY-----/REMOVED/; }'
    if grep -q 'Encryption\(Config\|Configuration\)' "$copy"; then script+=$'\n''s/("?secret"?: *"?)[A-Za-z0-9+\/=]+/\1REMOVED/g'; fi
    script+=$'\n''s/(Basic |"auth": *")[A-Za-z0-9+\/=]{8,}/\1REMOVED/g'
    if grep -qF '.registry.configs.' "$copy"; then script+=$'\n''s/^( *password = ).*/\1"REMOVED"/'; fi
    without_admin_keys "$copy" | sed -E "$script" >"$state/copy.new"
    have_same_content "$state/copy.new" "$copy" || cat "$state/copy.new" >"$copy"
  done <"$state/copies"
}
