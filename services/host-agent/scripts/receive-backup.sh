umask 077
mkdir -p -- "${path%/*}"
cat >"$partial"
gzip --test <"$partial"
