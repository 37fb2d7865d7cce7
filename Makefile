# Only the race detector needs cgo. One setting for all else lets builds, vet and lint share a cache.
export CGO_ENABLED := 0

RACE ?= $(if $(shell command -v cc),true,false)
RUN ?= .
BENCH ?= .
LAB := go run ./test/lab/cmd/lab

.PHONY: generate build test lint bench demo tools

build:
	go build -ldflags='-s -w' -o bin/swab ./cmd/swab

# Fetches what this machine can run, and says what it cannot.
tools:
	@$(LAB) tools >/dev/null

test: tools
	CGO_ENABLED=$(if $(filter true,$(RACE)),1,0) go test -race=$(RACE) -count=1 -timeout=40m -run='$(RUN)' ./...

lint:
	go vet ./...
	GOOS=darwin go vet ./cmd/... ./internal/...
	GOOS=windows go vet ./cmd/... ./internal/...
	dir=$$($(LAB) tools golangci-lint) && "$$dir/golangci-lint" run

bench: tools
	go test ./test/bench -run='^$$' -bench='$(BENCH)' -benchtime=1x -timeout=60m -v

demo:
	@go run ./test/demo

# The NodeReport's deep copies and its CRD.
generate:
	go run sigs.k8s.io/controller-tools/cmd/controller-gen@v0.23.0 object crd paths=./api/... output:crd:dir=deploy/crds
	$(MAKE) manifests

include deploy/deploy.mk
