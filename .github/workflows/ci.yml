name: CI

on: [push, pull_request]

permissions:
  contents: read

env:
  RUSTUP_TOOLCHAIN: 1.95.0

jobs:
  linux:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile default
      - run: git config --global --add safe.directory '*'
      - run: sudo --preserve-env env "PATH=$PATH" "HOME=$HOME" .ci/run

  macos:
    runs-on: macos-15
    steps:
      - uses: actions/checkout@v4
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
      - uses: actions/checkout@v4
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - run: cargo test --locked
      - run: dist/build
      - uses: actions/upload-artifact@v4
        with:
          name: gstop-${{ matrix.architecture }}-linux
          path: target/dist/
