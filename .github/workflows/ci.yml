name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ci-${{ github.ref }}
  cancel-in-progress: true

jobs:
  checks:
    runs-on: ubuntu-24.04
    # A runner starts with empty caches, so it also downloads and builds the lab's hosts and images.
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
        with:
          # Some tests build an earlier release from the history.
          fetch-depth: 0
          persist-credentials: false

      - uses: mamba-org/setup-micromamba@v2
        with:
          micromamba-binary-path: ${{ runner.temp }}/bin/micromamba
          init-shell: none

      # The lab's hosts share the runner's kernel, and cannot load modules themselves.
      - name: Load the kernel modules that the lab needs
        run: >-
          sudo modprobe --all overlay veth bridge br_netfilter vxlan ip_set
          nf_tables nft_compat nft_chain_nat iptable_filter iptable_nat

      # The lab needs root on Debian, with the right to make namespaces and cgroups.
      # It also mounts overlays, which cannot lie on the container's own overlay, so /root and /tmp are volumes.
      - name: Run .ci/run as root on Debian
        run: |
          docker run --rm --init --privileged --cgroupns host \
            --volume /root --volume /tmp \
            --volume "$RUNNER_TEMP/bin/micromamba:/usr/local/bin/micromamba:ro" \
            --volume "$GITHUB_WORKSPACE:/slipway" --workdir /slipway \
            node:20-bookworm sh -ec '
              apt-get update
              apt-get install --yes --no-install-recommends iproute2 openssh-client perl procps
              git config --global --add safe.directory "*"
              .ci/run
            '
