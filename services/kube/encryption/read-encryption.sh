# Prints, each followed by a NUL: the path of the API server's encryption configuration, whether that file is a Config,
# whether the API server has loaded it, its text, and the text of the file at $wanted_path.
find_encryption_file

is_config() {
  [[ $encryption == "$rootfs"/* ]] && grep -qsxF -- "${encryption#"$rootfs"/}" /dev/null "${rootfs%/*}/originals"/*/path
}

is_loaded() {
  local process fields booted changed
  print_flags "$manifests/kube-apiserver.yaml" | grep -x 'encryption-provider-config-automatic-reload=true' >/dev/null && return 0
  booted=$(awk '$1 == "btime" { print $2 }' /proc/stat)
  changed=$(stat -Lc %Y -- "$encryption" 2>/dev/null) || return 1
  # shellcheck disable=SC2013,SC2015 # Process ids have no spaces, and either failure skips the process.
  for process in $(grep -lsxF kube-apiserver /proc/[0-9]*/comm | cut -d/ -f3); do
    grep -qsaF /etc/kubernetes/ "/proc/$process/cmdline" && read -ra fields <"/proc/$process/stat" || continue
    # Field 22 is the start, in hundredths of a second since boot. Both times are rounded down, hence the slack.
    [ $((booted + fields[21] / 100 + 2)) -ge "$changed" ] || return 1
  done
}

answer() {
  if "$1"; then printf 'yes\0'; else printf 'no\0'; fi
}

printf '%s\0' "$encryption"
answer is_config
answer is_loaded
for path in "$encryption" "$wanted_path"; do
  [ ! -f "$path" ] || cat -- "$path"
  printf '\0'
done
