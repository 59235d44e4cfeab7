grep -qsFx "cluster=$cluster" "$state/owner" || fail "this host is not marked as part of the cluster ($state/owner)"
[ -z "$cluster_id" ] || is_owned_by "$cluster_id" || fail "this host now belongs to another cluster named $cluster"
cd ~root
reveal_http_proxy
lengthen_no_proxy
# The rest of a long output is read and dropped, since a closed pipe would end the command.
HOME=~root timeout --kill-after 5 "$seconds" bash /dev/fd/3 3< <(printf '%s\n' "$command") </dev/null |
  { head -c "$bytes" | base64 -w0 && cat >/dev/null; }
