# `make help` lists these targets. docs/development.md says more about the tests.

OLDEST_KUBERNETES := 1.30.3
# The tests that need the resize subresource, which came with Kubernetes 1.33.
RESIZING := InPlace|StartupBoost|HarmOfAPodThatCannotStartAgain|HarmOfARefusedShrink|LeaseThatIsStale|FallbackOfAResize|UpgradeResizeTrip|CompatMetricsRoutes|PlanForetells|EachDisruptionIs|ManualCommands|TestREADME|EnrolmentMakes|RuntimeThatSizes|ResizeDoesNotMend|RescueAtAPeak|RescueDoesNotWaitForACanary|SizeThatKilledIsNot
RUN ?= .
E2E := go test -count=1
# The compiler is faster with a lazier garbage collector. The end-to-end tests would pass it on to the servers.
LAZY_GO := GOGC=400 go

CHART := deploy/helm/vpa-breaker
REGISTRY ?= localhost/vpa-breaker
VERSION ?= $(shell sed -n 's/^appVersion: //p' $(CHART)/Chart.yaml)
ARCH ?= amd64,arm64
DIST ?= dist
PLATFORMS ?= linux/amd64,linux/arm64,darwin/amd64,darwin/arm64
DOWNLOADS ?= https://github.com/vpa-breaker/vpa-breaker/releases/download/$(VERSION)
SETTINGS = REGISTRY='$(REGISTRY)' VERSION='$(VERSION)' ARCH='$(ARCH)' DIST='$(DIST)'
IMAGES = $(SETTINGS) hack/images.sh

.PHONY: image push chart release test-release
.PHONY: help build demo bench test test-unit test-e2e test-slow test-node test-oldest test-newest test-operators sim soak soak-healthy lint generate clean

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / { printf "%-13s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

build: ## Build the commands into bin/
	go build -o bin/ ./cmd/...

image: ## Build the two images into dist/, with ko and no container engine
	$(IMAGES)

push: ## Build the images and push them to REGISTRY
	$(IMAGES) --push

chart: ## Package the Helm chart into dist/
	helm=$$(go run ./e2e/internal/tools/provide helm) && "$$helm" package $(CHART) --app-version '$(VERSION)' --destination '$(DIST)'

release: ## Push the images and the chart to REGISTRY, and put the plugin, SBOMs and checksums into dist/release
	$(SETTINGS) PLATFORMS='$(PLATFORMS)' DOWNLOADS='$(DOWNLOADS)' hack/release.sh

demo: ## Tell the story on a local control plane; KEEP=1 leaves it running
	@go build -o .tools/demo ./e2e/demo
	@exec .tools/demo $(if $(KEEP),--keep)

bench: ## Measure both servers beside the VPA's; SECTIONS=busy,safety selects some
	@go build -o .tools/bench ./e2e/bench
	@exec .tools/bench $(if $(SECTIONS),--sections=$(SECTIONS)) $(BENCH_FLAGS)

test: test-unit test-e2e ## Run the unit tests and the end-to-end tests

# A seed of the simulation runs on one goroutine, so the race detector would only slow it.
# Go 1.26's detector can crash when timers of a synctest bubble fire on two threads, hence -cpu 1.
# This build compiles Kubernetes' packages a second time, which is faster without inlining.
test-unit: ## Run the unit tests, with the race detector
	$(LAZY_GO) test -race -cpu 1 -gcflags='k8s.io/...=-l -dwarf=false' -run '$(RUN)' $$(go list ./... | grep -v -e '/e2e\(/\|$$\)' -e /internal/updater/sim)
	$(LAZY_GO) test -run '$(RUN)' ./internal/updater/sim

test-e2e: ## Run the end-to-end tests; RUN=regexp selects some
	$(E2E) -p 1 -timeout 25m -run '$(RUN)' ./e2e/...

test-slow: ## Run the end-to-end tests that take minutes each
	$(E2E) -timeout 45m -tags slow -run '^TestSlow' ./e2e

test-node: ## Run the end-to-end tests on a real kubelet, in QEMU; RUN=regexp selects some
	$(E2E) -timeout 30m -tags slow -run '$(RUN)' ./e2e/node

test-oldest: export E2E_KUBERNETES = $(OLDEST_KUBERNETES)
test-oldest: ## Run the end-to-end tests on the oldest supported Kubernetes
	$(E2E) -p 1 -timeout 45m -run '$(RUN)' -skip '$(RESIZING)' ./e2e/...
	$(E2E) -run '^TestInPlaceWithoutTheFeature' ./e2e

# Resizing in place can no longer be turned off there.
test-newest: ## Run the end-to-end tests on the newest Kubernetes, which takes minutes to build
	E2E_KUBERNETES=newest $(E2E) -p 1 -timeout 45m -run '$(RUN)' -skip '^TestInPlaceWithoutTheFeature' ./e2e/...

test-operators: ## Run the scenarios with Argo Rollouts and LeaderWorkerSet, which take minutes to build
	$(E2E) -timeout 45m -tags slow -run '$(RUN)' ./e2e/operators

test-release: ## Check the images, a release and go install; it compiles for two architectures
	$(E2E) -timeout 45m -tags slow -run '^TestRelease' ./e2e/chart

sim: ## Run the simulation on 100,000 seeds
	GOGC=800 go test -timeout 2h ./internal/updater/sim -run '^TestSeeds$$' -seeds 100000

soak: ## Churn and kill on a real control plane; DURATION=20m, SEED=n, SOAK_FLAGS=-updater-flags=...
	$(E2E) -v -timeout 0 -tags slow -run '^TestSoak$$' ./e2e/soak $(if $(DURATION),-duration=$(DURATION)) $(if $(SEED),-seed=$(SEED)) $(SOAK_FLAGS)

soak-healthy: ## Churn with healthy sizes, and fail on any alarm; DURATION=20m, SEED=n
	$(E2E) -v -timeout 0 -tags slow -run '^TestHealthySoak$$' ./e2e/soak $(if $(DURATION),-duration=$(DURATION)) $(if $(SEED),-seed=$(SEED)) $(SOAK_FLAGS)

# The linter's cache holds paths, so one that is shared misreads a second checkout.
lint: export GOLANGCI_LINT_CACHE = $(CURDIR)/.tools/lint-cache
lint: ## Run go vet and golangci-lint
	$(LAZY_GO) vet -tags slow ./...
	lint=$$(go run ./e2e/internal/tools/provide golangci-lint) && "$$lint" run

generate: ## Regenerate the API's deep copies and CRDs, and the VPA's CRDs
	hack/generate.sh

clean: ## Remove built and installed programs
	rm -rf bin .tools
