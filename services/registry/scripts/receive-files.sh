mkdir -p -- "$arrivals/$arrival"
tar --extract --no-same-owner --warning=no-timestamp --directory "$arrivals/$arrival" || {
  remove_tree "$arrivals/$arrival"
  exit 1
}
