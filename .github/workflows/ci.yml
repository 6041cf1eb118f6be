name: CI

on:
  push:
    branches: [main]
  pull_request:
  # Homebrew and conda-forge move on while we do not.
  schedule:
    - cron: "17 4 * * 1"

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

defaults:
  run:
    shell: bash

jobs:
  linux:
    name: Debian 12 (${{ matrix.name }})
    strategy:
      fail-fast: false
      matrix:
        include:
          - name: every stage, and the packages
            run: .ci/run && tools/package deb && tools/package tarball
            packs: true
          - name: the newest gRPC and Protobuf
            run: tools/check-newest
            packs: false
    runs-on: ubuntu-24.04
    container:
      image: debian:12
      # Some tests wait for orphaned processes to be reaped.
      options: --init
    timeout-minutes: 150
    steps:
      - run: apt-get update && apt-get install -y --no-install-recommends ca-certificates curl git
      - uses: actions/checkout@v4
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - run: ${{ matrix.run }}
      - if: matrix.packs
        run: apt-get install -y ./build/packages/anelm_*.deb && anelmctl --version
      - if: matrix.packs
        uses: actions/upload-artifact@v4
        with:
          name: linux
          path: |
            build/packages/*.deb
            build/packages/*.tar.gz
          if-no-files-found: error

  macos:
    name: macOS (tests and the tarball)
    runs-on: macos-15
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v4
      - run: tools/check
      - run: tools/package tarball
      - uses: actions/upload-artifact@v4
        with:
          name: macos
          path: build/packages/*.tar.gz
          if-no-files-found: error

  homebrew:
    name: macOS (the Homebrew formula)
    runs-on: macos-15
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
      - run: |
          git checkout -B packed
          brew tap-new --no-git local/anelm
          tools/package formula >"$(brew --repository local/anelm)/Formula/anelm.rb"
          brew install local/anelm/anelm
          brew test local/anelm/anelm
