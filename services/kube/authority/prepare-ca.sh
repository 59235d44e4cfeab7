# Gives a master the old and the new CA. Nothing uses them yet. $files holds pairs of a name and its content.
[ -e "$first_ca" ] || put_file "$first_ca" 644 "$first"
staged=$ca_rotation.new
remove_tree "$staged"
mkdir -m 700 "$staged"
set -- "${files[@]}"
while [ $# -gt 0 ]; do
  put_file "$staged/$1" 600 "$2"
  shift 2
done
flush
remove_tree "$ca_rotation"
mv -T "$staged" "$ca_rotation"
flush
