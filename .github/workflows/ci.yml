name: CI

on: [push, pull_request]

permissions:
  contents: read

env:
  RUSTUP_TOOLCHAIN: 1.100.1

jobs:
  linux:
    runs-on: ubuntu-24.04
    # .ci/run is written for Debian 12, and its tests make namespaces and mounts.
    container: { image: "rust:1.100.1-bookworm", options: --privileged }
    steps:
      - uses: actions/checkout@v7
      - uses: mamba-org/setup-micromamba@v3
      - run: git config --global --add safe.directory '*'
      - run: .ci/run

  macos:
    runs-on: macos-15
    steps:
      - uses: actions/checkout@v7
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile default
      - run: cargo clippy --locked --all-targets -- -D warnings
      - run: cargo test --locked

  release-files:
    strategy:
      matrix:
        include:
          - { architecture: x86_64, runner: ubuntu-24.04 }
          - { architecture: aarch64, runner: ubuntu-24.04-arm }
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v7
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --target ${{ matrix.architecture }}-unknown-linux-musl
      - run: cargo test --locked
      - run: dist/build ${{ matrix.architecture }}
      - uses: actions/upload-artifact@v7
        with:
          name: gstop-${{ matrix.architecture }}-linux
          path: target/dist/
