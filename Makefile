# Only the race detector needs cgo. One setting for all else lets builds, vet and lint share a cache.
export CGO_ENABLED := 0

RACE ?= $(if $(shell command -v cc),true,false)
RUN ?= .
# The tests mostly wait, so more of them run at once than there are cores.
PARALLEL ?= $(shell echo $$(( $$(getconf _NPROCESSORS_ONLN) + 2 )))
BENCH ?= .
VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo dev)
# What is shipped holds no path of the machine that built it. Tests turn that off, to share the build cache.
TRIMPATH ?= true
GORELEASER_CONFIG ?= .goreleaser.yaml
# A demo that is already built, for a machine without Go.
DEMO ?=
DURATION ?= 20m
SEED ?= 1
LIFECYCLES ?= 1000000
# The packages that hold rules. make test-short wants 85% of the statements of each covered.
RULE_PACKAGES = ./internal/drain/plan ./internal/cluster/owners ./internal/cluster/podgc ./internal/cluster/explain/why \
	./internal/cluster/explain/tree ./internal/cluster/explain/scan ./internal/cluster/explain/fix ./internal/cluster/explain/view \
	./internal/node/state ./internal/node/sweep ./internal/node/cnirepair
# make test-shapes runs the tests of these files on a node of each shape.
SHAPES ?= talos aks
SWEEP_FILES = $(patsubst %,test/e2e/%_test.go,sandbox cgroup ipam network poddir)
# It leaves out these, which are about the runtime and are the same on every shape.
RUNTIME_FAULTS = TestFailuresAndTheCap|TestMoreSandboxesThanTheRuntimeCanList
# On cgroup v2, systemd gives a login session too few controllers to run a node in.
DELEGATED = $(shell [ "$$(id -u)" = 0 ] && [ -d /run/systemd/system ] && [ -e /sys/fs/cgroup/cgroup.controllers ] && \
	echo systemd-run --quiet --scope --slice-inherit --property=Delegate=yes)
LAB = $(DELEGATED) go run ./test/lab/cmd/lab
LDFLAGS = -s -w -X github.com/swab-gc/swab/internal/version.release=$(VERSION)

.PHONY: generate build dist release test test-short test-shapes test-vm test-released simulate soak lint bench demo tools

build:
	go build -ldflags='$(LDFLAGS)' -o bin/swab ./cmd/swab

GORELEASER = dirs=$$($(LAB) tools goreleaser syft) && PATH="$$dirs:$$PATH" VERSION='$(VERSION)' goreleaser release --clean --config='$(GORELEASER_CONFIG)'

dist:
	$(GORELEASER) --snapshot

# For the workflow that a tag starts.
release:
	@grep -qFx 'appVersion: $(VERSION)' deploy/chart/Chart.yaml || { echo "set appVersion in deploy/chart/Chart.yaml to $(VERSION) before you tag it" >&2; exit 1; }
	$(GORELEASER)

# Fetches what this machine can run, and says what it cannot.
tools:
	@$(LAB) tools >/dev/null

test: tools
	CGO_ENABLED=$(if $(filter true,$(RACE)),1,0) $(DELEGATED) go test -race=$(RACE) -count=1 -timeout=40m -parallel=$(PARALLEL) -run='$(RUN)' ./...

# Needs no root and no lab. Only with -v does go test pass on what it skipped.
test-short:
	go test -short -count=1 -cover -v ./... | awk -v module="$$(go list -m)" -v packages='$(RULE_PACKAGES)' -v minimum=85 -f hack/test-short.awk

test-shapes:
	$(MAKE) --jobs=2 --output-sync=target $(SHAPES:%=test-shape-%)

test-shape-%: tools
	SWAB_LAB_SHAPE=$* $(DELEGATED) go test -count=1 -parallel=$(PARALLEL) -skip='$(RUNTIME_FAULTS)' ./test/e2e \
		-run="$$(awk -F '[ (]' '/^func Test/ { printf "%s^%s$$", count++ ? "|" : "", $$2 }' $(SWEEP_FILES))"

# An emulated node keeps two cores busy.
test-vm:
	SWAB_LAB_NODES=vm go test -tags=vm -count=1 -timeout=3h -v -p=1 -parallel=$$(( ($$(nproc) + 1) / 2 )) -run='$(RUN)' ./test/e2e ./test/e2e/install

# Builds the released commit from git.
test-released: tools
	$(DELEGATED) go test -tags=released -count=1 -timeout=30m -v -run='$(RUN)' ./test/released

simulate:
	go test -tags=simulation -count=1 -timeout=0 -v -run=Simulation ./internal/node/sweep -lifecycles='$(LIFECYCLES)' -seed='$(SEED)'

soak: tools
	$(DELEGATED) go test -tags=soak -count=1 -timeout=0 -v -run=TestSoak ./test/soak -duration='$(DURATION)' -seed='$(SEED)'

# golangci-lint's cache holds absolute paths, so a shared one replays another checkout's findings against missing files.
# This one is by the checkout's path, so a new clone in the same place saves minutes.
lint: export GOLANGCI_LINT_CACHE := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/swab-lint$(CURDIR)
lint:
	go vet -tags=vm,soak,bench,released,simulation ./...
	go run ./hack/typecheck darwin ./...
	go run ./hack/typecheck windows ./cmd/... ./internal/...
	dir=$$($(LAB) tools actionlint) && "$$dir/actionlint"
	dir=$$($(LAB) tools golangci-lint) && "$$dir/golangci-lint" run

bench: tools
	$(DELEGATED) go test -tags=bench ./test/bench -run='^$$' -bench='$(BENCH)' -benchtime=1x -timeout=90m -v

demo:
	@$(if $(DEMO),,go run ./test/demo/prepare -ldflags='$(LDFLAGS)')
	@$(DELEGATED) $(or $(DEMO),bin/demo -swab '$(CURDIR)/bin/swab')

# The NodeReport's deep copies and its CRD, and the manual's flags and metrics.
generate:
	go run sigs.k8s.io/controller-tools/cmd/controller-gen@v0.23.0 object crd paths=./api/... output:crd:dir=deploy/crds
	SWAB_GENERATE=true go test -p=1 -count=1 -run=TestReference ./internal/cli ./internal/node/agent ./internal/controller
	$(MAKE) manifests

include deploy/deploy.mk
