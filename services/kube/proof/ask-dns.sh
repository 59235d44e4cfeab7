# Asks for the API's Service by name, as the pod's resolv.conf says or else at `server`.
# Prints `asked`, the server, the name, and the reply in base64. Only the first line is sure to have text.
resolver=/proc/$pid/root/etc/resolv.conf
server=${server:-$(awk '$1 == "nameserver" { print $2; exit }' "$resolver")}
name=$(awk '$1 == "search" { for (i = 2; i <= NF; i++) if ($i ~ /^svc\./) { print "kubernetes.default." $i; exit } }' "$resolver")
printf '%s\n' asked "$server" "$name"
[ -n "$server" ] && [ -n "$name" ] || exit 0

# RFC 1035, section 4.1: a header with one question, the name's labels, the record type and the class IN.
query='\x53\x57\x01\x00\x00\x01\x00\x00\x00\x00\x00\x00'
for label in ${name//./ }; do printf -v query '%s\\x%02x%s' "$query" "${#label}" "$label"; done
printf -v query '%s\\x00\\x00\\x%02x\\x00\\x01' "$query" "$record_type"

# bash would send a datagram at each byte that looks like the end of a line, so dd collects the query first.
# shellcheck disable=SC2016 # The inner bash expands these variables.
exchange='exec 3<>"/dev/udp/$0/53" && printf %b "$1" | dd bs=512 count=1 iflag=fullblock >&3 && exec dd bs=512 count=1 <&3'
{ in_pod "$exchange" "$server" "$query" 2>/dev/null || true; } | base64 -w0
