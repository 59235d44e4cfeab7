#!/bin/sh
# Takes a fresh clone to a built one. npm's packages are installed again only when the lock file has changed.
set -eu
cd "$(dirname "$0")/.."
if ! cmp -s package-lock.json node_modules/.installed-from; then
  npm ci --include=dev --no-audit --no-fund
  cp package-lock.json node_modules/.installed-from
fi
npm run --silent build
