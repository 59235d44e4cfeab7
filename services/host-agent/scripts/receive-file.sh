# The file arrives on standard input, and gets its name only once its digest is right.
(umask 077 && mkdir -p -- "$incoming")
partial=$(mktemp "$incoming/partial.XXXXXX")
trap 'rm -f -- "$partial"' EXIT
received=$(tee -- "$partial" | sha256sum)
[ "${received%% *}" = "$digest" ] || fail "the file arrived with the digest ${received%% *} instead of $digest"
mv -f -- "$partial" "$incoming/$name"
