# The file arrives on standard input, and gets its name only once its digest is right.
(umask 077 && mkdir -p -- "$incoming")
partial=$(mktemp "$incoming/partial.XXXXXX")
trap 'rm -f -- "$partial"' EXIT
# OpenSSL uses the processor's SHA instructions, and is then several times faster than sha256sum.
digester=(sha256sum)
if openssl dgst -sha256 -r </dev/null >/dev/null 2>&1; then digester=(openssl dgst -sha256 -r); fi
received=$(tee -- "$partial" | "${digester[@]}")
[ "${received%% *}" = "$digest" ] || fail "the file arrived with the digest ${received%% *} instead of $digest"
# A later try takes a file with this name for whole, also after a power cut.
sync_files "$partial"
mv -f -- "$partial" "$incoming/$name"
