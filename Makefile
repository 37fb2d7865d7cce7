# Only the race detector needs cgo. One setting for all else lets builds, vet and lint share a cache.
export CGO_ENABLED := 0

RACE ?= $(if $(shell command -v cc),true,false)
RUN ?= .
BENCH ?= .
VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo dev)
DIST ?= dist
DIST_PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64
# What is shipped holds no path of the machine that built it. Tests turn that off, to share the build cache.
TRIMPATH ?= true
LAB := go run ./test/lab/cmd/lab
LDFLAGS = -s -w -X github.com/swab-gc/swab/internal/version.release=$(VERSION)

.PHONY: generate build dist test lint bench demo tools

build:
	go build -ldflags='$(LDFLAGS)' -o bin/swab ./cmd/swab

dist:
	go run ./hack/dist -version='$(VERSION)' -platforms='$(DIST_PLATFORMS)' -out='$(DIST)' -- -trimpath=$(TRIMPATH) -ldflags='$(LDFLAGS)'

# Fetches what this machine can run, and says what it cannot.
tools:
	@$(LAB) tools >/dev/null

test: tools
	CGO_ENABLED=$(if $(filter true,$(RACE)),1,0) go test -race=$(RACE) -count=1 -timeout=40m -run='$(RUN)' ./...

# golangci-lint's cache holds absolute paths, so a shared one replays another checkout's findings against missing files.
lint: export GOLANGCI_LINT_CACHE := $(CURDIR)/.cache/lint
lint:
	go vet ./...
	GOOS=darwin go vet ./cmd/... ./internal/...
	GOOS=windows go vet ./cmd/... ./internal/...
	dir=$$($(LAB) tools golangci-lint) && "$$dir/golangci-lint" run

bench: tools
	go test ./test/bench -run='^$$' -bench='$(BENCH)' -benchtime=1x -timeout=60m -v

demo:
	@go run ./test/demo

# The NodeReport's deep copies and its CRD, and the manual's flags and metrics.
generate:
	go run sigs.k8s.io/controller-tools/cmd/controller-gen@v0.23.0 object crd paths=./api/... output:crd:dir=deploy/crds
	SWAB_GENERATE=true go test -p=1 -count=1 -run=TestReference ./internal/cli ./internal/agent ./internal/controller
	$(MAKE) manifests

include deploy/deploy.mk
