# Needs only Go and make. What needs npm or Rust is skipped without them, apart from lint-sdks.

# With the same settings for every build, the host, the tests and the local cluster share their compiled packages.
export CGO_ENABLED := 0
# Debug information, and inlining in these packages, would make a first build a quarter longer. None is on the host's hot path.
NOT_INLINED := k8s.io/kubernetes/... $(patsubst %,k8s.io/client-go/%/...,applyconfigurations informers kubernetes listers)
export GOFLAGS := -trimpath -gcflags=all=-dwarf=false $(NOT_INLINED:%='-gcflags=%=-dwarf=false -l') $(shell go env GOFLAGS)

GOLANGCI_LINT_VERSION := v2.15.0
CONTROLLER_GEN_VERSION := v0.22.0
GOLANGCI_LINT := bin/tools/golangci-lint-$(GOLANGCI_LINT_VERSION)/golangci-lint
CONTROLLER_GEN := bin/tools/controller-gen-$(CONTROLLER_GEN_VERSION)/controller-gen

GUESTS := $(patsubst %/main.go,%,$(wildcard examples/*/main.go plugins/*/main.go))
PLUGIN_PACKAGES := ./plugins/capi-operator ./plugins/capi-operator/internal/... ./plugins/resource-graph/... \
	./plugins/aro ./plugins/aro/api/... ./plugins/aro/internal/...
GUEST_PACKAGES := ./api/abi/... ./sdk/... ./examples/... $(PLUGIN_PACKAGES) ./host/internal/testenv/puppet/... ./host/internal/testenv/client ./host/internal/testenv/conformance/golang ./host/bench/guest/...
WASM := GOOS=wasip1 GOARCH=wasm
# make lint runs go vet's checks. Within go test they would go through every dependency once more.
GO_TEST := go test -vet=off
# The wrapper runs on this machine, whichever platform the build is for.
WITH_PROGRESS := GOOS= GOARCH= go run ./host/internal/testenv/cmd/with-progress env GOOS=$(GOOS) GOARCH=$(GOARCH)

.PHONY: build env host cluster demo dist image test-image test-import test test-unit cover bench-unit soak test-race test-kubernetes bench fuzz lint compile vet generate check-generated clean npm-packages test-sdks lint-sdks $(GUESTS)

build: host $(GUESTS)
	go build -o bin/fake-arm ./plugins/aro/cmd/fake-arm

host:
	@echo "Building bin/stagehost. The first time takes a few minutes."
	@$(WITH_PROGRESS) go build -o bin/stagehost ./host/cmd/stagehost

# For your own go commands: eval "$(make -s env)"
env:
	@echo "export CGO_ENABLED=0 GOFLAGS=\"$$GOFLAGS\""

$(GUESTS):
	$(WASM) go build -buildmode=c-shared -o bin/$@.wasm ./$@

cluster:
	@$(WITH_PROGRESS) go run ./host/internal/testenv/cmd/build-cluster bin/stagehost-cluster

demo: host examples/website examples/website-tls examples/bare-pdk cluster npm-packages
	@go run ./host/demo

DIST ?= dist
VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo dev)
PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64
dist:
	$(WITH_PROGRESS) go run ./host/internal/testenv/cmd/build-dist archives $(DIST) $(VERSION) $(PLATFORMS)

image:
	$(WITH_PROGRESS) go run ./host/internal/testenv/cmd/build-dist image $(DIST) $(VERSION) $(filter linux/%,$(PLATFORMS))

# Needs root, to become the image's user, and the programs that CONTRIBUTING.md lists.
test-image: image cluster
	@test -n "$(STAGEHOST_PEERS)" || { echo "Set STAGEHOST_PEERS as CONTRIBUTING.md says."; exit 1; }
	STAGEHOST_IMAGE=$(abspath $(DIST))/stagehost-image.tar $(GO_TEST) -count=1 -run '^TestTheImage' ./host/e2e

# Other people's operators, natively and imported. It downloads and builds each of them.
test-import: cluster
	@test -n "$(STAGEHOST_PEERS)" || { echo "Set STAGEHOST_PEERS as CONTRIBUTING.md says."; exit 1; }
	$(GO_TEST) -count=1 -timeout 90m -parallel 1 -v -run '^TestImporting' ./host/e2e -import

# Without STAGEHOST, sdktest would build the host with go tool, which ignores GOFLAGS and so compiles everything again.
test: host cluster test-sdks
	STAGEHOST=$(abspath bin/stagehost) $(GO_TEST) -count=1 -timeout 45m ./...

HAS_NPM := $(shell command -v npm)
HAS_RUST := $(shell for target in wasm32-wasip1 wasm32-wasi; do ls -d "$$(rustc --print target-libdir --target $$target 2>/dev/null)" 2>/dev/null; done)

npm-packages: $(if $(HAS_NPM),node_modules/.package-lock.json)
node_modules/.package-lock.json: package-lock.json
	npm ci --ignore-scripts --no-audit --no-fund --loglevel error

test-sdks: npm-packages
	$(if $(HAS_NPM),npm test,@echo "Skipping the tests of the TypeScript SDK and its plugins, which need Node.js and npm.")
	$(if $(HAS_RUST),cargo test --quiet --workspace,@echo "Skipping the tests of the Rust SDK and its plugins, which need: rustup target add wasm32-wasip1")

lint-sdks: npm-packages
	npm run lint
	cargo fmt --check
	cargo clippy --quiet --workspace --all-targets -- -D warnings
	cargo clippy --quiet --workspace --target $(notdir $(patsubst %/lib,%,$(firstword $(HAS_RUST)))) -- -D warnings

# Every test that needs no cluster and builds no module.
test-unit:
	$(GO_TEST) -short $$(go list ./... | grep -v /host/e2e)

# The packages that only decide. Each must have 80% of its statements covered by its own tests.
PURE := $(addprefix ./host/internal/,children children/drift crd grant pipeline plan rollout shard)
cover:
	@mkdir -p bin
	@$(GO_TEST) -short -coverprofile bin/cover.out $(PURE) > bin/cover.txt; status=$$?; cat bin/cover.txt; exit $$status
	@awk '{ if ($$5 + 0 < 80) { print $$2 " is below 80%"; failed = 1 } } END { exit failed }' bin/cover.txt
	@echo "To see what is not covered: go tool cover -html bin/cover.out"

# The long form of the test that mixes bad versions, kills and restores.
SOAK_ROUNDS ?= 10
SOAK_SEED ?= $(shell date +%s)
soak: cluster
	$(GO_TEST) -count=1 -timeout 0 -run '^TestSoak$$' -v ./host/e2e -soak-rounds $(SOAK_ROUNDS) -soak-seed $(SOAK_SEED)

# Loading a module is ten times slower under the detector, so by default only the tests with the most concurrency run.
# RACE_PACKAGES=./host/internal/... RACE_SKIP= RACE_E2E=. runs them all.
RACE_PACKAGES ?= $(addprefix ./host/internal/,budget clusters fetch hostcall kube/... lease metrics record sandbox source tcp webhook/...)
RACE_SKIP ?= Attacks|CacheIsBounded|CacheHeals|CapOnMemory|GoGuest|FuzzLoad
RACE_E2E ?= RotationNever|EveryCluster|FiftySwaps|RacingParents|KillInMid|FourStages|AdmissionChanges|CrashesIsRolledBack
test-race: cluster
	CGO_ENABLED=1 $(GO_TEST) -count=1 -race -timeout 30m -skip '$(RACE_SKIP)' $(RACE_PACKAGES)
	CGO_ENABLED=1 $(GO_TEST) -count=1 -race -timeout 60m -run '$(RACE_E2E)' ./host/e2e

# The pipeline's end-to-end tests, on the kube-apiserver at KUBE_APISERVER.
test-kubernetes: cluster
	@test -x "$(KUBE_APISERVER)" || { echo "Set KUBE_APISERVER to the path of a kube-apiserver."; exit 1; }
	STAGEHOST_KUBE_APISERVER=$(abspath $(KUBE_APISERVER)) $(GO_TEST) -count=1 -timeout 30m ./host/e2e \
		-run "^($$(cd host/e2e && sed -n 's/^func \(Test[A-Za-z]*\).*/\1/p' $(PIPELINE_TESTS:%=%_test.go) | paste -sd '|' -))$$"
PIPELINE_TESTS ?= pass admission children reads examples deploy

bench: cluster npm-packages
	go run ./host/bench $(BENCH)

bench-unit:
	go test -run '^$$' -bench . -benchmem $$(git grep -l '^func Benchmark' -- '*_test.go' | xargs -n1 dirname | sort -u | sed 's|^|./|')

# Every fuzz target, for FUZZTIME each.
FUZZTIME ?= 30s
fuzz:
	@set -e; for file in $$(git grep -l '^func Fuzz' -- '*_test.go'); do \
		for target in $$(sed -n 's/^func \(Fuzz[A-Za-z]*\).*/\1/p' $$file); do \
			go test -run '^$$' -fuzz "^$$target\$$" -fuzztime $(FUZZTIME) -fuzzminimizetime 1x ./$$(dirname $$file); \
		done; \
	done

# The sandbox is the only part of the host that differs on macOS.
compile:
	go build ./...
	GOOS=darwin GOARCH=arm64 go build ./host/internal/sandbox
	$(WASM) go build $(GUEST_PACKAGES)

vet:
	go vet ./...
	$(WASM) go vet $(GUEST_PACKAGES)

# The unused linter does not know that go:wasmexport uses a function.
lint: $(GOLANGCI_LINT)
	$(GOLANGCI_LINT) run ./...
	$(WASM) $(GOLANGCI_LINT) run --disable unused $(GUEST_PACKAGES)
	cd host/controlplane && ../../$(GOLANGCI_LINT) run ./...

generate: $(CONTROLLER_GEN)
	go run ./host/internal/testenv/cmd/generate-abi
	$(CONTROLLER_GEN) object crd paths=./api/v1alpha1 output:crd:dir=api/v1alpha1/crds
	cp api/v1alpha1/crds/*.yaml host/deploy/chart/files/crds
	$(CONTROLLER_GEN) crd paths=./plugins/capi-operator/api/kinds output:crd:dir=plugins/capi-operator/crds
	$(MAKE) host
	bin/stagehost build plugins/aro -o bin/plugins/
	bin/stagehost build examples/postgres -o bin/examples/
	go run ./host/internal/testenv/cmd/generate-reference bin/stagehost

GENERATED := docs/reference api/abi/abi.schema.json sdk/typescript/src/abi.ts sdk/rust/src/abi.rs api/v1alpha1 host/deploy/chart/files/crds plugins/*/crds plugins/aro/crd.yaml examples/postgres/crd.yaml
check-generated: generate
	go mod tidy -diff
	cd host/controlplane && go mod tidy -diff
	@test -z "$$(git status --porcelain -- $(GENERATED))" || { git status --short -- $(GENERATED); echo "Run make generate and commit the result."; exit 1; }

clean:
	rm -rf bin dist node_modules Cargo.lock

$(GOLANGCI_LINT):
	GOBIN=$(abspath $(@D)) go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(GOLANGCI_LINT_VERSION)

$(CONTROLLER_GEN):
	GOBIN=$(abspath $(@D)) go install sigs.k8s.io/controller-tools/cmd/controller-gen@$(CONTROLLER_GEN_VERSION)
