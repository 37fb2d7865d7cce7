# "make dist" runs this and publishes nothing. The workflow for a tag runs it too, and makes a draft release.
version: 2
project_name: swab

builds:
  - main: ./cmd/swab
    env: [CGO_ENABLED=0]
    targets: [linux_amd64, linux_arm64, darwin_amd64, darwin_arm64, windows_amd64]
    flags: [-trimpath]
    ldflags: ["-s -w -X github.com/swab-gc/swab/internal/version.release={{ .Env.VERSION }}"]
    mod_timestamp: "{{ .CommitTimestamp }}"

# krew refuses an archive that has a link in it.
archives:
  - name_template: "swab_{{ .Env.VERSION }}_{{ .Os }}_{{ .Arch }}"
    files: [LICENSE]
    format_overrides: [{goos: windows, formats: [zip]}]

checksum:
  name_template: SHA256SUMS

sboms:
  - artifacts: archive
    documents: ["{{ .ArtifactName }}.spdx.json"]
    args: [$artifact, --output, spdx-json=$document]
    env: [SYFT_CHECK_FOR_APP_UPDATE=false]

krews:
  - name: swab
    short_description: Remove leaks, explain stuck objects, drain nodes
    description: |
      swab removes what Kubernetes leaves behind, and says why the rest is still there.
      It sweeps a node's leaks, explains and clears stuck deletions, and drains nodes in order.
    # Without a release there is no address, and krew takes the archive from --archive.
    url_template: '{{ envOrDefault "DOWNLOAD_URL" "https://unpublished.invalid" }}/{{ .ArtifactName }}'
    skip_upload: true

snapshot:
  # krew wants a semantic version, and puts the v before it.
  version_template: '{{ with filter .Env.VERSION "^v[0-9]+\\.[0-9]+\\.[0-9]+" }}{{ trimprefix . "v" }}{{ else }}0.0.0-{{ .Env.VERSION }}{{ end }}'

release:
  draft: true
  prerelease: auto
