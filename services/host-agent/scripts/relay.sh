# Joins standard input and output to a TCP connection. It prints one byte first, to report that it has connected.
exec 3<>"/dev/tcp/$address/$port"
printf +
# The two copies run in a session of their own, so that whichever ends first can end the other.
setsid bash --norc -c '{ cat >&3; kill 0; } <&0 & cat <&3; kill 0' || true
