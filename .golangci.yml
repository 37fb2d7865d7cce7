version: "2"
run:
  build-tags: [vm, soak, bench, released, simulation]
linters:
  default: standard
  enable: [bodyclose, copyloopvar, depguard, errorlint, gocritic, gocyclo, misspell, noctx, nolintlint, revive, unconvert, unparam, usestdlibvars]
  settings:
    # A lax rule allows the longer of two prefixes that match.
    depguard:
      rules:
        shared:
          files: ["**/internal/kube/**", "**/internal/report/**", "**/internal/daemon/**", "**/internal/version/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/swab-gc/swab/internal/kube
            - github.com/swab-gc/swab/internal/report
          deny:
            - {pkg: github.com/swab-gc/swab/, desc: "shared packages know nothing of the jobs that use them"}
        node:
          files: ["**/internal/node/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/swab-gc/swab/internal/node
            - github.com/swab-gc/swab/internal/kube
            - github.com/swab-gc/swab/internal/report
            - github.com/swab-gc/swab/internal/daemon
            - github.com/swab-gc/swab/internal/version
            - github.com/swab-gc/swab/api
          deny:
            - {pkg: github.com/swab-gc/swab/, desc: "node, drain and cluster do not import each other"}
        drain:
          files: ["**/internal/drain/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/swab-gc/swab/internal/drain
            - github.com/swab-gc/swab/internal/kube
            - github.com/swab-gc/swab/internal/report
          deny:
            - {pkg: github.com/swab-gc/swab/, desc: "node, drain and cluster do not import each other"}
        cluster:
          files: ["**/internal/cluster/**", "**/gc/*.go", "!$test"]
          list-mode: lax
          allow:
            - github.com/swab-gc/swab/internal/cluster
            - github.com/swab-gc/swab/internal/drain/plan
            - github.com/swab-gc/swab/internal/kube
            - github.com/swab-gc/swab/internal/report
            - github.com/swab-gc/swab/api
          deny:
            - {pkg: github.com/swab-gc/swab/, desc: "node, drain and cluster do not import each other, but explain may ask drain/plan"}
        product:
          files: ["**/internal/**", "**/gc/*.go", "!**/test/**", "!**/internal/cli/**", "!$test"]
          deny:
            - {pkg: github.com/swab-gc/swab/internal/cli, desc: "only main imports the command line"}
            - {pkg: github.com/swab-gc/swab/test, desc: "the product does not import its tests"}
        # Rules run on plain values.
        rules:
          files: ["**/internal/drain/plan/*.go", "**/internal/cluster/owners/*.go", "**/internal/cluster/podgc/judge.go", "**/internal/cluster/explain/{view,why,tree,scan,fix}/*.go", "**/internal/node/{state,sweep,cnirepair}/*.go", "**/internal/node/agent/judge.go", "**/internal/kube/{object,eviction,backoff}/*.go", "**/internal/report/*.go", "!$test"]
          deny:
            - {pkg: k8s.io/client-go, desc: "a rule imports no client"}
            - {pkg: google.golang.org/grpc, desc: "a rule imports no client"}
            - {pkg: github.com/swab-gc/swab/internal/kube$, desc: "a rule imports no client"}
            - {pkg: github.com/swab-gc/swab/internal/node$, desc: "a rule imports no client"}
            - {pkg: github.com/swab-gc/swab/internal/node/cri, desc: "a rule imports no client"}
            - {pkg: github.com/swab-gc/swab/internal/drain$, desc: "a rule imports no client"}
            - {pkg: github.com/swab-gc/swab/internal/cluster/owners/metaclient, desc: "a rule imports no client"}
            - {pkg: github.com/swab-gc/swab/internal/cluster/explain/apiclient, desc: "a rule imports no client"}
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
