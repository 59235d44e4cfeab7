#!/bin/sh
# Renews the manual's picture of the console, from the test that visits every page. It needs a built checkout.
set -eu
cd "$(dirname "$0")/.."
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
SLIPWAY_SCREENSHOTS=$folder npx vitest run test/long/console-pages.test.ts
cp "$folder/fleet-light.png" docs/how-to/console.png
