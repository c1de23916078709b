name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    # The emulated board boots a kernel from one of Debian's packages.
    container: rust:1.95-bookworm
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
      - run: rustup component add clippy rustfmt
      - uses: actions/cache@v4
        with:
          path: |
            /usr/local/cargo/registry
            ~/.cache/tachograph
          key: tachograph-${{ hashFiles('Cargo.lock', 'Cargo.toml') }}
      - run: .ci/run
