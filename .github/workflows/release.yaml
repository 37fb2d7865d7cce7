name: release
on:
  push:
    tags: ["v*"]
permissions:
  contents: read
jobs:
  ci:
    uses: ./.github/workflows/ci.yaml
  release:
    needs: ci
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v4
        with: {fetch-depth: 0, persist-credentials: false}
      - uses: actions/setup-go@v5
        with: {go-version-file: go.mod, cache: false}
      - uses: mamba-org/setup-micromamba@v2
        with: {init-shell: none}
      - name: Make a draft release
        env:
          GITHUB_TOKEN: ${{ github.token }}
          DOWNLOAD_URL: ${{ github.server_url }}/${{ github.repository }}/releases/download/${{ github.ref_name }}
        run: |
          make release VERSION="$GITHUB_REF_NAME"
          gh release upload "$GITHUB_REF_NAME" dist/krew/swab.yaml
