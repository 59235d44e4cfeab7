# The POSIX format keeps the fractions of a second that tell two pushes of a tag apart.
printf '%s\n' "${paths[@]}" | tar --create --format posix --directory "$store" --files-from -
