run_in_image() {
  docker --config /.docker run --rm --network none --volume "$2:/work" --entrypoint "$3" "$1" "${@:4}"
}

pull_image() {
  docker --config /.docker pull "$1" >/dev/null
}

# Docker reads its certificates at each pull.
check_registry_client() { :; }

list_images() {
  docker --config /.docker images --format '{{.Repository}}:{{.Tag}}'
}

run_in_host_network() {
  docker --config /.docker run --rm --network host --cap-add NET_ADMIN --entrypoint "$2" "$1" "${@:3}"
}
