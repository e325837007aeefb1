# Builds the archives and the npm packages of a tag, and keeps them as artifacts. It publishes nothing.
name: Release
on:
  push:
    tags: ["v*"]
  workflow_dispatch:
permissions:
  contents: read
env:
  RUSTUP_TOOLCHAIN: 1.95.0
defaults:
  run:
    shell: bash # named, so that it runs with pipefail

jobs:
  dist:
    strategy:
      matrix:
        # The oldest glibc that a release supports.
        runner: [ubuntu-22.04, ubuntu-22.04-arm]
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --component rustfmt
      - run: cargo xtask dist
      - name: Try the packages as a user would
        run: |
          cd "$(mktemp -d)"
          npm install --no-save "$GITHUB_WORKSPACE"/target/dist/*.tgz
          npx crosswire init
          npx crosswire chaos --runs 2
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.runner }}
          path: target/dist
