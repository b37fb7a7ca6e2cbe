GO ?= go
VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo unknown)
FUZZTIME ?= 10s
GOLANGCI_LINT = github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.15.0
PLATFORMS = linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64 windows/arm64
GO_BUILD = CGO_ENABLED=0 $(GO) build -trimpath -ldflags '-s -w -X main.version=$(VERSION)'

.PHONY: build demo test lint cross fuzz bench soak clean

build:
	$(GO_BUILD) -o bin/egressbox ./cmd/egressbox

demo: build
	EGRESSBOX_TEST_BINARY="$(CURDIR)/bin/egressbox" CGO_ENABLED=0 $(GO) run ./internal/demo

# The tests build the binary themselves, which Go's test cache cannot see.
test:
	$(GO) test -count=1 $(TESTFLAGS) ./...

lint:
	$(GO) run $(GOLANGCI_LINT) run ./...
	$(GO) vet ./...

cross:
	@set -e; for platform in $(PLATFORMS); do \
		echo "build and vet $$platform"; \
		export CGO_ENABLED=0 GOOS=$${platform%/*} GOARCH=$${platform#*/}; \
		$(GO) build -o /dev/null ./cmd/egressbox; $(GO) vet ./...; \
	done

fuzz:
	@set -e; grep -r --include='*_test.go' -o '^func Fuzz[A-Za-z0-9]*' . | sed 's/:func / /' | while read -r file target; do \
		echo "$$target in $${file%/*}"; \
		$(GO) test -run '^$$' -fuzz "^$$target\$$" -fuzztime $(FUZZTIME) "$${file%/*}"; \
	done

bench: build
	EGRESSBOX_TEST_BINARY="$(CURDIR)/bin/egressbox" CGO_ENABLED=0 $(GO) run ./internal/bench $(BENCHFLAGS)

soak:
	$(GO) test -count=1 -tags soak -timeout 10m -v ./internal/e2e/soak

clean:
	rm -rf bin dist
