# docs/development.md describes these targets and their settings.

OLDEST_KUBERNETES := 1.30.3
# The scenarios that must pass on the oldest Kubernetes.
CORE := ^Test(Healthy|Webhook|Quota|Rollback|Budget|BreakerOff|UpdaterKilled|InPlaceWithout)
RUN ?= .
E2E := go test -count=1

.PHONY: help build demo test test-unit test-e2e test-slow test-oldest lint generate clean

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / { printf "%-12s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

build: ## Build the commands into bin/
	go build -o bin/ ./cmd/...

demo: ## Tell the story on a local control plane; KEEP=1 leaves it running
	@go build -o .tools/demo ./e2e/demo
	@exec .tools/demo $(if $(KEEP),--keep)

test: test-unit test-e2e ## Run the unit tests and the end-to-end tests

test-unit: ## Run the unit tests, with the race detector
	go test -race -run '$(RUN)' $$(go list ./... | grep -v '/e2e\(/\|$$\)')

test-e2e: ## Run the end-to-end tests; RUN=regexp selects some
	$(E2E) -timeout 25m -run '$(RUN)' ./e2e/...

test-slow: ## Run the end-to-end tests that take minutes each
	$(E2E) -timeout 45m -tags slow -run '^TestSlow' ./e2e

test-oldest: ## Run the core scenarios on the oldest supported Kubernetes
	E2E_KUBERNETES=$(OLDEST_KUBERNETES) $(E2E) -timeout 25m -run '$(CORE)' ./e2e

lint: ## Run go vet and golangci-lint
	go vet -tags slow ./...
	lint=$$(go run ./e2e/internal/tools/provide golangci-lint) && "$$lint" run

generate: ## Regenerate the API's deep copies and its CRD
	hack/generate.sh

clean: ## Remove built and installed programs
	rm -rf bin .tools
