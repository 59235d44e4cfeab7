uname -m
for file in "$state/layers"/*.unpacked "$incoming"/*.layer; do echo "${file##*/}"; done
[ ! -e "$state/registry" ] || echo replica
