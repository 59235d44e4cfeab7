#!/bin/sh
# with-linters.sh COMMAND...: runs the command with conda-forge's shellcheck and actionlint on PATH.
set -eu
shellcheck=0.11.0 actionlint=1.7.12
folder=${SLIPWAY_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/slipway}/linters-$shellcheck-$actionlint
if [ ! -e "$folder/installed" ]; then
  rm -rf "$folder"
  CONDA_PKGS_DIRS=$folder/packages micromamba create --quiet --yes --root-prefix "$folder" --prefix "$folder/prefix" \
    --override-channels --channel conda-forge "shellcheck=$shellcheck" "actionlint=$actionlint" >&2
  touch "$folder/installed"
fi
PATH=$folder/prefix/bin:$PATH exec "$@"
