arrived=$incoming/$name
path=$(readlink -m -- "$path")
staged=$path.slipway-new
trap 'rm -f -- "$arrived" "$staged"' EXIT
if $unpacks; then
  # shellcheck disable=SC2174 # The mode is meant for the target alone.
  mkdir -p -m "$mode" -- "$path"
  tar --extract --no-same-owner --same-permissions --no-overwrite-dir --keep-directory-symlink --directory "$path" <"$arrived"
  sync -f -- "$path"
  exit 0
fi
[ ! -e "$path" ] || [ -f "$path" ] || fail "$path is not a regular file; to copy into a folder, end its path with /"
mkdir -p -- "$(dirname -- "$path")"
# The file is copied rather than moved, so that it gets the folder's SELinux label.
(umask 077 && cp -- "$arrived" "$staged")
if [ -e "$path" ]; then
  chown --reference "$path" -- "$staged"
  chmod --reference "$path" -- "$staged"
else
  chmod "$mode" -- "$staged"
fi
sync_files "$staged"
mv -fT -- "$staged" "$path"
