GO ?= go
VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo unknown)
PREFIX ?= /usr/local
DIST ?= dist
# A count, since Go's fuzzer can report the end of a time limit as a failure.
FUZZTIME ?= 50000x
# An expression for the folders and names of the fuzzers to run.
FUZZ ?= .
GOLANGCI_LINT = github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.15.0
APIDIFF = golang.org/x/exp/cmd/apidiff@v0.0.0-20261211212107-2c960c75c82f
NFPM = github.com/goreleaser/nfpm/v2/cmd/nfpm@v2.48.0
PLATFORMS = linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64 windows/arm64
GO_BUILD = CGO_ENABLED=0 $(GO) build -trimpath -ldflags '-s -w -X main.version=$(VERSION)'

BINARY = bin/egressbox
WITH_BINARY = EGRESSBOX_TEST_BINARY="$(CURDIR)/bin/egressbox"
SHARE = $(DESTDIR)$(PREFIX)/share
ZSH_FOLDER = $(if $(filter /usr,$(PREFIX)),vendor-completions,site-functions)

.PHONY: build demo docs test test-unit lint lint-node cross apidiff fuzz bench soak install install-files dist test-dist test-agents test-cluster test-kernels clean

build:
	$(GO_BUILD) -o bin/egressbox ./cmd/egressbox

demo: build
	$(WITH_BINARY) CGO_ENABLED=0 $(GO) run -trimpath ./tools/demo

# Rewrites the tables of keys, commands and flags in the manual.
docs:
	$(GO) test -count=1 -vet=off -run '^TestGeneratedTable' ./cmd/egressbox ./internal/config -rewrite-docs

# Go's test cache cannot see that the tests depend on the binary.
test: build
	$(WITH_BINARY) $(GO) test -count=1 $(TESTFLAGS) ./...

# Several packages mostly wait for timers, so more run at once than there are cores.
test-unit:
	$(GO) test -count=1 -short -vet=off -p 6 $(TESTFLAGS) $$($(GO) list ./... | grep -v /test/)

lint:
	$(GO) run $(GOLANGCI_LINT) run ./...
	$(GO) vet -tags soak,dist,cluster,agents ./...

# test/sdk needs these modules too.
sdk/node/node_modules/.package-lock.json: sdk/node/package-lock.json
	cd sdk/node && npm ci --ignore-scripts --no-audit --no-fund

NODE_BIN = $(CURDIR)/sdk/node/node_modules/.bin
lint-node: sdk/node/node_modules/.package-lock.json
	cd sdk/node && npm run lint
	cd internal/daemon/api && "$(NODE_BIN)/tsc" && "$(NODE_BIN)/eslint" --max-warnings 0 -c ../../../sdk/node/eslint.page.config.js page
	cd internal/gatehook && "$(NODE_BIN)/tsc" && "$(NODE_BIN)/eslint" --max-warnings 0 -c ../../sdk/node/eslint.config.js opencode.js

# What is built here is thrown away, and compiles in two thirds of the time unoptimised.
UNOPTIMISED = -gcflags='all=-N -l -dwarf=false'
cross: build
	@set -e; for platform in $(filter-out $(shell $(GO) env GOOS)/$(shell $(GO) env GOARCH),$(PLATFORMS)); do \
		echo "build and vet $$platform"; \
		export CGO_ENABLED=0 GOOS=$${platform%/*} GOARCH=$${platform#*/}; \
		$(GO) build $(UNOPTIMISED) -ldflags=-w -o /dev/null ./cmd/egressbox; $(GO) vet $(UNOPTIMISED) ./...; \
	done

# With the flags of `make cross`, the two share what they compile.
API_PLATFORMS = linux/amd64 darwin/arm64 windows/amd64
apidiff:
	@GO="$(GO)" APIDIFF=$(APIDIFF) CROSS_FLAGS="$(subst ',,$(UNOPTIMISED))" tools/apidiff.sh $(API_PLATFORMS)

fuzz:
	@set -e; grep -r --include='*_test.go' -o '^func Fuzz[A-Za-z0-9]*' . | sed 's/:func / /' | grep -E '$(FUZZ)' | while read -r file target; do \
		echo "$$target in $${file%/*}"; \
		$(GO) test -run '^$$' -fuzz "^$$target\$$" -fuzztime $(FUZZTIME) $(TESTFLAGS) "$${file%/*}"; \
	done

bench: build
	$(WITH_BINARY) CGO_ENABLED=0 $(GO) run -trimpath ./tools/bench $(BENCHFLAGS)

soak: build
	$(WITH_BINARY) $(GO) test -count=1 -tags soak -timeout 15m -v $(TESTFLAGS) ./test/soak

# Under sudo, Go is often off PATH: what `make build` made is installed then.
install:
	@if command -v $(GO) >/dev/null || ! test -x bin/egressbox; then $(MAKE) --no-print-directory build; fi
	@$(MAKE) --no-print-directory install-files

install-files:
	install -d "$(DESTDIR)$(PREFIX)/bin" "$(SHARE)/man/man1" "$(SHARE)/doc/egressbox/docs" \
		"$(SHARE)/bash-completion/completions" "$(SHARE)/zsh/$(ZSH_FOLDER)" "$(SHARE)/fish/vendor_completions.d"
	install -m 755 $(BINARY) "$(DESTDIR)$(PREFIX)/bin/egressbox"
	install -m 644 README.md "$(SHARE)/doc/egressbox"
	install -m 644 docs/* "$(SHARE)/doc/egressbox/docs"
	cp -R packaging "$(SHARE)/doc/egressbox"
	install -d "$(SHARE)/containers/oci/hooks.d"
	umask 022; sed 's|/usr/bin/|$(PREFIX)/bin/|' packaging/podman/egressbox.json > "$(SHARE)/containers/oci/hooks.d/egressbox.json"
	umask 022; bin/egressbox man | gzip -9n > "$(SHARE)/man/man1/egressbox.1.gz"
	umask 022; bin/egressbox completion bash > "$(SHARE)/bash-completion/completions/egressbox"
	umask 022; bin/egressbox completion zsh > "$(SHARE)/zsh/$(ZSH_FOLDER)/_egressbox"
	umask 022; bin/egressbox completion fish > "$(SHARE)/fish/vendor_completions.d/egressbox.fish"

dist: build
	@set -e; for platform in $(PLATFORMS); do \
		GOOS=$${platform%/*} GOARCH=$${platform#*/} $(GO_BUILD) -o bin/$$platform/ ./cmd/egressbox; \
	done
	mkdir -p "$(DIST)"
	DIST="$(DIST)" MAKE="$(MAKE)" NFPM="$(GO) run $(NFPM)" packaging/dist.sh "$(VERSION)" $(PLATFORMS)

# Packs a fresh clone of the last commit, and runs the main job from what comes out.
test-dist:
	@set -e; work=$$(mktemp -d); trap 'rm -rf "$$work"' EXIT; chmod 755 "$$work"; \
	git clone -q . "$$work/clone"; \
	$(MAKE) -C "$$work/clone" dist install PLATFORMS=linux/$$($(GO) env GOARCH) DIST="$$work" PREFIX="$$work/installed"; \
	rm -rf "$$work/clone"; \
	EGRESSBOX_TEST_DIST="$$work" $(GO) test -count=1 -tags dist -v ./test/dist

# The package tools' tests also take uv, pipx, mise, cargo and Maven from PATH, and skip without them.
AGENTS ?= bin/agents
AGENT_PACKAGES = @anthropic-ai/claude-code@2.1.358 @openai/codex@0.177.4 @google/gemini-cli@0.72.0 opencode-ai@1.19.5 @github/copilot@1.0.102
# These are installed as a user would, since egressbox asks no tool in node_modules/.bin for its registry.
PACKAGE_TOOLS = pnpm@12.31.0 yarn@1.22.22 bun@1.5.0
test-agents: build
	npm install --prefix "$(AGENTS)" --ignore-scripts --no-audit --no-fund $(AGENT_PACKAGES)
	cd "$(AGENTS)/node_modules" && (cd @anthropic-ai/claude-code && npm run postinstall) && (cd opencode-ai && npm run postinstall)
	npm install --global --prefix "$(AGENTS)" --ignore-scripts --no-audit --no-fund $(PACKAGE_TOOLS)
	cd "$(AGENTS)/lib/node_modules" && (cd pnpm && npm run preinstall) && (cd bun && npm run postinstall)
	EGRESSBOX_TEST_AGENTS="$(abspath $(AGENTS))" PATH="$(abspath $(AGENTS))/bin:$$PATH" $(WITH_BINARY) \
		$(GO) test -count=1 -tags agents -timeout 20m -v $(TESTFLAGS) ./test/agents/...

# Needs root, and what test/cluster/install.sh installs. With CI=true, a missing program fails it.
CLUSTER_TOOLS ?= bin/cluster
test-cluster: build
	$(GO) mod download
	CI=true EGRESSBOX_TEST_CLUSTER_TOOLS="$(abspath $(CLUSTER_TOOLS))" $(WITH_BINARY) \
		$(GO) test -count=1 -tags cluster -timeout 30m -v $(TESTFLAGS) ./test/cluster

# Needs root, qemu and Debian 12's apt sources, with its 6.12 series. A machine is ARCH/SERIES.
KERNELS ?= bin/kernels
MACHINES ?= arm64/6.1 amd64/6.1 amd64/6.12
test-kernels:
	GO="$(GO)" test/kernels/run.sh "$(KERNELS)" $(MACHINES)

clean:
	rm -rf bin dist
