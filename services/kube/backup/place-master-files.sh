# Gives a master the backup's files that it lacks. $files holds a path, a mode, an owner and base64 content for each.
# They are claimed with the rootfs, so that they outlast a retry of kubeadm, and are removed when the host is cleaned.
set -- ${files[@]+"${files[@]}"}
while [ $# -gt 0 ]; do
  path=$1 mode=$2 owner=$3 content=$4
  shift 4
  if [ -e "$path" ] || [ -L "$path" ]; then continue; fi
  # A master that has survived has the static pods that are meant for it, and gets no other master's.
  if ! $are_its_own && [ -e "$state/kube" ] && [[ $path == /etc/kubernetes/manifests/* ]]; then continue; fi
  claim rootfs "$path"
  mkdir -p -- "${path%/*}"
  staged=${path%/*}/.slipway-new
  (umask 077 && base64 -d <<<"$content" >"$staged")
  chown "$owner" -- "$staged"
  chmod "$mode" -- "$staged"
  sync_files "$staged"
  mv -fT -- "$staged" "$path"
  record_files "$path"
  echo "put back $path" >&2
done

# A pod does not start without a volume of the type Directory.
for folder in ${folders[@]+"${folders[@]}"}; do mkdir -p -- "$folder"; done

if [ -n "$encryption_path" ]; then
  copy_aside "$encryption_path"
  put_file "$encryption_path" 600 "$encryption_text"
  echo "$encryption_path lacked a key of the backup's, and has been replaced" >&2
fi
flush
