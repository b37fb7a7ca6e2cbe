name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  linux:
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
          # `make apidiff` and test/compat build the releases from the history.
          fetch-depth: 0
      - uses: actions/setup-go@v5
        with:
          go-version-file: go.mod
      - uses: actions/setup-node@v4
        with:
          node-version: 20
      # The test network and the built-in launcher make user namespaces
      # themselves, so an AppArmor profile for bwrap would not be enough.
      - name: Allow user namespaces on this throw-away machine
        run: sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0
      - run: .ci/run
      - run: make test-dist

  macos:
    strategy:
      fail-fast: false
      matrix:
        # Seatbelt's language differs by release. 15 is the oldest that we support, and that GitHub has.
        system: [macos-15, macos-26]
    runs-on: ${{ matrix.system }}
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-go@v5
        with:
          go-version-file: go.mod
      - name: Install the programs that the tests run in a sandbox
        run: |
          brew install --quiet libomp maven node python
          npm install --global bun @anthropic-ai/claude-code
      - run: go vet ./...
      - name: Test under the real Seatbelt
        run: go test -count=1 -race ./sandbox/... ./test/macos/...
      - name: Test the other packages
        if: ${{ !cancelled() }}
        env:
          # Some tests make Unix sockets, whose paths have to be short and pass through no link.
          TMPDIR: /private/tmp
          # A test skips if its program, such as bwrap, is not on a Mac.
          CI: "false"
        run: go list ./... | grep -v -e /sandbox -e /test/ | xargs go test -count=1 -race
