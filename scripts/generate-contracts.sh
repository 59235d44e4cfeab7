#!/bin/sh
# Generates the contracts' types, a codec for each message, and the descriptors that gRPC reflection serves.
set -eu
buf generate
awk 'BEGIN { print "import { type Codec, codec } from \"./codec.js\";\nimport type * as v1 from \"./types.js\";" }
  /^message / { printf "export const %s%sCodec: Codec<v1.%s> = codec(\"%s\");\n", tolower(substr($2, 1, 1)), substr($2, 2), $2, $2 }' \
  proto/slipway/v1/*.proto >lib/contracts/codecs.ts
descriptors=lib/contracts/generated/descriptors.binpb
buf build --as-file-descriptor-set -o "$descriptors"
health='{"version": "v2", "modules": [{"path": "node_modules/grpc-health-check/proto"}]}'
buf build --config "$health" --as-file-descriptor-set -o - >>"$descriptors"
