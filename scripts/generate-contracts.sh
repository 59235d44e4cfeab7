#!/bin/sh
# Generates the contracts' types, and the descriptors that gRPC reflection serves.
set -eu
buf generate
descriptors=lib/contracts/generated/descriptors.binpb
buf build --as-file-descriptor-set -o "$descriptors"
health='{"version": "v2", "modules": [{"path": "node_modules/grpc-health-check/proto"}]}'
buf build --config "$health" --as-file-descriptor-set -o - >>"$descriptors"
