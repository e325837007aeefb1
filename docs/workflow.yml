name: Crosswire
on: [push, pull_request]
permissions:
  contents: read
env:
  CROSSWIRE_GIT: "" # the URL of Crosswire's repository
  CROSSWIRE_REV: "" # the commit to install
  RUSTUP_TOOLCHAIN: 1.95.0
defaults:
  run:
    shell: bash # named, so that it runs with pipefail
jobs:
  chaos:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - id: cache
        uses: actions/cache/restore@v4
        with:
          path: |
            ~/.cargo/bin/crosswire
            ~/.cache/crosswire
          key: crosswire-${{ env.CROSSWIRE_REV }}
      - if: steps.cache.outputs.cache-hit != 'true'
        run: |
          rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
          cargo install --locked --no-default-features --git "$CROSSWIRE_GIT" --rev "$CROSSWIRE_REV" crosswire
          crosswire tool chromium
      # Saved before the tests, so that a failing test does not cost the next run a build.
      - if: steps.cache.outputs.cache-hit != 'true'
        uses: actions/cache/save@v4
        with:
          path: |
            ~/.cargo/bin/crosswire
            ~/.cache/crosswire
          key: ${{ steps.cache.outputs.cache-primary-key }}
      - run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      # Install your app's packages here: a lab has no network.
      - run: crosswire chaos --runs 100
      - if: ${{ !cancelled() }}
        run: cat crosswire-out/summary.md >> "$GITHUB_STEP_SUMMARY"
      - if: failure()
        uses: actions/upload-artifact@v4
        with:
          name: crosswire
          path: crosswire-out
