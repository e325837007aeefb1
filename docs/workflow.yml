name: Crosswire
on: [push, pull_request]
permissions:
  contents: read
env:
  CROSSWIRE_GIT: "" # the URL of Crosswire's repository
  CROSSWIRE_REV: "" # the commit to install
jobs:
  chaos:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - uses: actions/cache@v4
        with:
          path: |
            ~/.cargo/bin/crosswire
            ~/.cache/crosswire
          key: crosswire-${{ env.CROSSWIRE_REV }}
      - run: command -v crosswire || cargo install --locked --no-default-features --git "$CROSSWIRE_GIT" --rev "$CROSSWIRE_REV" crosswire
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
