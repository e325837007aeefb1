name: CI
on:
  push:
    branches: [main]
  pull_request:
  schedule:
    - cron: "17 4 * * 1"
permissions:
  contents: read
env:
  RUSTUP_TOOLCHAIN: 1.95.0
defaults:
  run:
    shell: bash # named, so that it runs with pipefail

jobs:
  checks:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - uses: docker://rhysd/actionlint:latest
        with:
          args: .github/workflows/ci.yml .github/workflows/release.yml docs/workflow.yml
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --component clippy,rustfmt
      - uses: Swatinem/rust-cache@v2
        with:
          cache-on-failure: true
      - uses: actions/cache/restore@v4
        with:
          path: ~/.cache/crosswire
          key: tools-${{ hashFiles('harness/src/tools/pins.toml') }}
      - run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - run: .ci/run

  build:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --component clippy,rustfmt
      - uses: Swatinem/rust-cache@v2
        with:
          cache-on-failure: true
      - id: tools
        uses: actions/cache/restore@v4
        with:
          path: ~/.cache/crosswire
          key: tools-${{ hashFiles('harness/src/tools/pins.toml') }}
      - run: cargo xtask archive
      - name: Fill the cache for the shards
        run: for tool in chromium signal-fish moq-library tsx firefox coturn nft go postgres redis janus; do crosswire-archive/crosswire tool "$tool"; done
      - if: ${{ always() && steps.tools.outputs.cache-hit != 'true' }}
        uses: actions/cache/save@v4
        with:
          path: ~/.cache/crosswire
          key: ${{ steps.tools.outputs.cache-primary-key }}
      - uses: actions/upload-artifact@v4
        with:
          name: archive
          path: crosswire-archive

  shard:
    needs: build
    runs-on: ubuntu-24.04
    strategy:
      fail-fast: false
      matrix:
        share: [1, 2, 3]
    steps:
      - uses: actions/checkout@v4
      - uses: actions/cache/restore@v4
        with:
          path: ~/.cache/crosswire
          key: tools-${{ hashFiles('harness/src/tools/pins.toml') }}
      - uses: actions/download-artifact@v4
        with:
          name: archive
          path: crosswire-archive
      - name: Use the newest Chromium
        if: github.event_name == 'schedule'
        run: |
          browser=$(npx --yes @puppeteer/browsers install chrome-headless-shell@stable --path "$RUNNER_TEMP" | cut -d' ' -f2)
          echo "CROSSWIRE_CHROMIUM=$browser" >> "$GITHUB_ENV"
      - run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - run: chmod +x crosswire-archive/xtask
      - run: crosswire-archive/xtask interop --archive crosswire-archive --partition slice:${{ matrix.share }}/3
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: shard-${{ matrix.share }}
          path: crosswire-out

  report:
    needs: shard
    if: ${{ !cancelled() }}
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/download-artifact@v4
      - run: chmod +x archive/crosswire && archive/crosswire report shard-1 shard-2 shard-3
      - if: ${{ !cancelled() }}
        run: cat crosswire-out/summary.md >> "$GITHUB_STEP_SUMMARY"
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: report
          path: crosswire-out

  macos:
    runs-on: macos-15
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --component clippy,rustfmt
      - uses: Swatinem/rust-cache@v2
        with:
          cache-on-failure: true
      - run: cargo build --locked --workspace --all-targets
