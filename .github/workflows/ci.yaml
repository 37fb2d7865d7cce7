name: ci
on:
  push:
    branches: [main]
  pull_request:
  workflow_call:
permissions:
  contents: read
jobs:
  ci:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
        with: {persist-credentials: false}
      - uses: actions/setup-go@v5
        with: {go-version-file: go.mod}
      - uses: mamba-org/setup-micromamba@v2
        with: {init-shell: none}
      - uses: actions/cache@v4
        with:
          path: ~/.cache/swab
          key: lab-${{ hashFiles('test/lab/tools/*.go') }}
      - name: Build, lint and test
        # The lab's nodes need root.
        run: |
          sudo git config --system --add safe.directory "$PWD"
          sudo env PATH="$PATH" HOME="$HOME" .ci/run
      - name: Let the caches be saved
        if: always()
        run: sudo chown -R "$USER" ~/.cache ~/go
