# The resident shell gets a session of its own, so that a script in progress outlasts whatever ends this login.
# shellcheck disable=SC2016 # The inner bash expands its command.
setsid bash --norc -c 'eval "$(</dev/fd/3)"' 3< <(printf %s "$resident")
# As the last command, setsid could take this shell's place, and would then return at once.
exit
