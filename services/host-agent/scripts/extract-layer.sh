# extract_layer TAR_ARGUMENT...: the arguments' folders must be absolute.
extract_layer() (
  decompression=()
  if $gzip; then decompression=(--gzip); fi
  # The image's decompressor is tried out first, since a power cut may have emptied its files, or a policy may forbid it.
  # It runs from its own folder, since tar splits a program's path at spaces, and the loader a library's at colons.
  if $gzip && cd -- "$decompressor_folder" 2>/dev/null && [ "$({ gzip <<<works | ./igzip -d; } 2>/dev/null)" = works ]; then
    decompression=(--use-compress-program=./igzip)
  fi
  tar --extract ${decompression[@]+"${decompression[@]}"} "$@" <"$incoming/$digest.layer"
)
