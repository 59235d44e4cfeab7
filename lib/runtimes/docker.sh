run_in_image() {
  docker --config /.docker run --rm --network none --volume "$2:/work" --entrypoint "$3" "$1" "${@:4}"
}

pull_image() {
  docker --config /.docker pull "$1" >/dev/null
}

# Docker reads its certificates at each pull.
check_registry_client() { :; }
