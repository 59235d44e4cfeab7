run_in_image() {
  docker --config /.docker run --rm --network none --volume "$2:/work" --entrypoint "$3" "$1" "${@:4}"
}
