#!/bin/sh
# npm runs this after installing in a checkout, before packing, and when it installs from a git URL.
# For a global install from git, it has not installed the build's tools.
set -eu
if [ ! -x node_modules/.bin/tsc ]; then
  npm ci --global=false --include=dev --ignore-scripts --no-audit --no-fund >&2
fi
npm run --silent --global=false build
