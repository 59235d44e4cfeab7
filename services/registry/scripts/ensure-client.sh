# $files holds a path, a mode and the content for each file.
set -- "${files[@]}"
while [ $# -gt 0 ]; do
  claim registry-client "$1"
  put_file "$1" "$2" "$3"
  shift 3
done
set_hosts_lines registry ${hosts_lines[@]+"${hosts_lines[@]}"}
