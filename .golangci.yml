version: "2"
run:
  build-tags: [vm, soak]
linters:
  default: standard
  enable: [bodyclose, copyloopvar, errorlint, gocritic, gocyclo, misspell, noctx, nolintlint, revive, unconvert, unparam, usestdlibvars]
  settings:
    gocyclo:
      min-complexity: 20
    errcheck:
      exclude-functions:
        # Reports are written through a buffer whose Flush is checked, and a failed write to stderr has nowhere to be reported.
        - fmt.Fprint
        - fmt.Fprintf
        - fmt.Fprintln
  exclusions:
    rules:
      # These close what was only read, or tidy up after a test.
      - linters: [errcheck]
        source: 'defer (\w+\.Close|os\.RemoveAll)\('
formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/swab-gc/swab]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
