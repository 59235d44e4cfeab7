# Joins standard input and output to a TCP connection, and says so with one byte.
exec 3<>"/dev/tcp/$address/$port"
printf +
# In a session of their own, whichever direction ends first can end the other.
setsid bash --norc -c '{ cat >&3; kill 0; } <&0 & cat <&3; kill 0' || true
