export CGO_ENABLED := 0

GOLANGCI_LINT_VERSION := v2.15.0
GOLANGCI_LINT := $(CURDIR)/bin/tools/golangci-lint-$(GOLANGCI_LINT_VERSION)
COMMANDS := bin/oarlock bin/oarlock-controller bin/oarlock-exec bin/oarlock-io

.PHONY: build cli demo test test-long simulate replays mutants fuzz faults locks chaos chaos-short race kfp stores cron-burst conformance cluster nodes migration recordings adoption lint api clean $(COMMANDS)

build: $(COMMANDS) bin/oarlock-kube

# All that `oarlock lint` and `oarlock test` need.
cli: bin/oarlock

# These run in pods, where size is start-up time.
bin/oarlock-exec bin/oarlock-io: BUILD_FLAGS := -ldflags="-s -w"

# Go knows better than make whether these are out of date.
$(COMMANDS):
	go build $(BUILD_FLAGS) -o $@ ./cmd/$(@F)

bin/oarlock-kube: $(shell find deploy/kube -type f)
	@echo "Building kube-apiserver and etcd. The first time, this takes several minutes."
	go build -C deploy/kube -o $(CURDIR)/$@ .

demo: build
	bin/oarlock run --replicas 3 examples/word-count.yaml

FAULTS := Killed|Frozen|JoinAndLeave|WritesDelivered|DelayedWatches|CutWrites|Bombs
# `make test` skips just these, and `make test-long` runs just these.
LONG_E2E := $(FAULTS)|Contended|ThoughAReplicaDies|RandomActions|Deadlock|NoReplica|CanBeTurnedOff|MayReadNo|FindOffloaded
LONG_CLI := ^TestBench(MeasuresABurst|TimesTheTakeover|ScenariosCheck|InAUsersCluster)

# Go's test cache cannot see the programs in bin/, and `make lint` vets. The end-to-end tests measure waits, and so run alone.
GO_TEST := go test -count=1 -vet=off -timeout 20m
test: build
	$(GO_TEST) -skip '$(LONG_CLI)' $$(go list ./... | grep -v /test/e2e)
	$(GO_TEST) -skip '$(LONG_E2E)' ./test/e2e

# Load through faults, random client actions, the tests of `oarlock why` that need the replicas to themselves, and whole runs of `oarlock bench`.
test-long: build
	$(GO_TEST) -run '$(LONG_CLI)' ./cmd/oarlock
	$(GO_TEST) -run '$(LONG_E2E)' ./test/e2e

# FIRST and SEEDS choose the seeds. A run uses one core, so give each core a range of its own.
FIRST := 0
SEEDS := 100000
simulate: replays
	go test -count=1 -v -timeout 0 ./test/simulation -run TestSeeds -first $(FIRST) -seeds $(SEEDS)

# Runs 500 seeds twice each, and compares their traces.
replays:
	$(GO_TEST) ./test/simulation -run TestASeedReplaysExactly -first $(FIRST) -replays 500

# Removes each safeguard in turn, and prints the check that then fails. Many of those wait for what never comes, hence -parallel.
mutants: build
	cd test/mutants && go test -timeout 0 -parallel 4 -hunt

# Runs every fuzz target in turn, and stops at the first that finds something. Left alone, minimizing inputs takes most of the time.
FUZZTIME := 10m
fuzz:
	@grep -rEo --include='*_test.go' '^func Fuzz[[:alnum:]_]*' . | sort | while IFS=': ' read -r file _ target; do \
		echo "$$target in $$(dirname $$file)"; \
		go test -C $$(dirname $$file) -vet=off -run '^$$' -fuzz "^$$target\$$" -fuzztime $(FUZZTIME) -fuzzminimizetime 50x </dev/null || exit 1; \
	done

# The fault scenarios, held to their exact bounds. Run it on an idle machine.
faults: build
	OARLOCK_TEST_EXACT_BOUNDS=1 go test -count=1 -v -run '$(FAULTS)' ./test/e2e

# Both need root. The first takes half an hour or more, and is the soak too; the second takes a few minutes.
chaos: build
	go test -count=1 -v -timeout 2h ./test/chaos -rounds 6 -workflows 10000 -rate 5.5 -long-faults 0.05 -rest 15s

chaos-short: build
	go test -count=1 -v -timeout 30m ./test/chaos -rounds 1

# Needs root and a C compiler. The tests of what runs concurrently in a replica come first, and then replicas that are
# built with the detector go through faults. `make build` brings the usual one back.
RACE_TESTS := ./shard ./lease ./telemetry/tally $(addprefix ./controller/internal/,replica/... reconciler store locks cron cleanup cleanup/ttl)
RACE_REPORTS := $(CURDIR)/bin/races
race: build
	CGO_ENABLED=1 go test -race -count=1 $(RACE_TESTS)
	CGO_ENABLED=1 go build -race -o bin/oarlock-controller ./cmd/oarlock-controller
	rm -rf $(RACE_REPORTS) && mkdir $(RACE_REPORTS)
	GORACE=log_path=$(RACE_REPORTS)/race go test -count=1 -timeout 30m ./test/e2e -run 'RandomActions|WritesDelivered|Forgeries|NoSecret'
	GORACE=log_path=$(RACE_REPORTS)/race go test -count=1 -timeout 30m ./test/chaos -rounds 1 -workflows 60 -rate 1
	! grep -r '' $(RACE_REPORTS)

# 500 workflows contend for three permits through faults, held to exact bounds. Run it on an idle machine.
locks: build
	OARLOCK_TEST_EXACT_BOUNDS=1 OARLOCK_TEST_CONTENDERS=500 go test -count=1 -v -parallel 1 -timeout 20m -run 'Contended|PermitReturns' ./test/e2e

# 2,000 CronWorkflows on one minute, with and without a replica's death. It prints figures, so run it on an idle machine.
cron-burst: build
	OARLOCK_TEST_CRONS=2000 go test -count=1 -v -timeout 30m -run CronBurst ./test/e2e

# Every Kubeflow pipeline in ../shared, with stubs for Kubeflow's programs, without and with its templateDefaults.
kfp: build
	go test -count=1 -v -timeout 1h -run Kubeflow ./test/conformance -every-pipeline

# The drivers, against MinIO, rclone's S3 server and emulators of Azure and GCS. Needs micromamba.
STORES := $(CURDIR)/bin/tools/stores
stores: $(STORES)
	PATH=$</bin:$$PATH OARLOCK_TEST_MINIO=minio OARLOCK_TEST_RCLONE=rclone OARLOCK_TEST_AZURITE=azurite-blob OARLOCK_TEST_FAKE_GCS=fake-gcs-server \
		go test -count=1 -v ./controller/internal/inpod/driver

$(STORES):
	micromamba create -qy -p $@ -c conda-forge minio-server rclone nodejs
	PATH=$@/bin:$$PATH npm install --global --prefix $@ azurite
	GOBIN=$@/bin go install github.com/fsouza/fake-gcs-server@v1.52.3

# Needs root, ../shared and micromamba: it runs on a real kubelet.
conformance: build
	test/conformance/real-cluster.sh

# Needs the same. It installs the chart from our own image, and holds waits to an exact bound: run it on an idle machine.
cluster: build
	$(MAKE) images ARCHES=$$(go env GOHOSTARCH) REGISTRY=
	$(MAKE) bin/tools/released-$(RELEASED)
	test/cluster/run.sh dist/oarlock_$(VERSION)_image.tar bin/tools/released-$(RELEASED)

# A commit's chart and image, to upgrade from.
bin/tools/released-%:
	source=$$(mktemp -d) && trap 'rm -rf $$source' EXIT && git archive -o $$source/tree.tar $* && tar -C $$source -xf $$source/tree.tar && \
		$(MAKE) -C $$source images VERSION=released ARCHES=$$(go env GOHOSTARCH) REGISTRY= && mkdir $$source/kept && \
		mv $$source/deploy/chart $$source/kept && mv $$source/dist/oarlock_released_image.tar $$source/kept/image.tar && \
		mkdir -p $(@D) && mv $$source/kept $@

# Three real kubelets: one is cut off, one loses power and one is drained, under load. It takes a few minutes.
# Needs root, micromamba, and Debian's containerd, runc, containernetworking-plugins, iptables and busybox-static.
KUBERNETES := $(CURDIR)/bin/tools/kubernetes
nodes: $(KUBERNETES)
	go build -ldflags="-s -w" -o $</bin/etcd go.etcd.io/etcd/server/v3
	$(MAKE) images ARCHES=$$(go env GOHOSTARCH) REGISTRY=
	PATH=$</bin:$$PATH go test -count=1 -v -timeout 30m ./test/nodes -archive $(CURDIR)/dist/oarlock_$(VERSION)_image.tar -image oarlock:$(VERSION)

$(KUBERNETES):
	micromamba create -qy -p $@ -c conda-forge kubernetes-server kubernetes-node kubernetes-client kubernetes-helm coredns

# ARGO_BIN is a folder with Argo's argo, workflow-controller and argoexec. ARGO_VERSION and ARGO_CRDS, a folder, are optional.
migration: build
	OARLOCK_TEST_ARGO_BIN=$(abspath $(or $(ARGO_BIN),$(error Set ARGO_BIN))) OARLOCK_TEST_ARGO_VERSION=$(ARGO_VERSION) OARLOCK_TEST_ARGO_CRDS=$(abspath $(ARGO_CRDS)) \
		go test -count=1 -v -timeout 30m ./test/migration

# Has Argo's controller run random workflows, and replays them. ARGO_BIN, ARGO_VERSION and ARGO_CRDS are as above.
WORKFLOWS := 200
recordings: build
	OARLOCK_TEST_ARGO_BIN=$(abspath $(or $(ARGO_BIN),$(error Set ARGO_BIN))) OARLOCK_TEST_ARGO_VERSION=$(ARGO_VERSION) OARLOCK_TEST_ARGO_CRDS=$(abspath $(ARGO_CRDS)) \
		go test -count=1 -v -timeout 2h ./test/recordings -first $(FIRST) -workflows $(WORKFLOWS)

# Moves busy namespaces from Argo and back, on a real kubelet. ARGO_CHART is the folder of Argo's Helm chart, and ARGO_BIN and
# ARGO_CRDS are as above. It takes ten minutes, and needs what `make cluster` does.
adoption: build
	$(MAKE) images ARCHES=$$(go env GOHOSTARCH) REGISTRY=
	test/adoption/run.sh dist/oarlock_$(VERSION)_image.tar $(or $(ARGO_BIN),$(error Set ARGO_BIN)) $(or $(ARGO_CHART),$(error Set ARGO_CHART)) \
		-argo-crds '$(abspath $(ARGO_CRDS))' $(TEST_FLAGS)

lint: $(GOLANGCI_LINT)
	go vet ./...
	go vet -C deploy/kube ./...
	$(GOLANGCI_LINT) run ./...
	cd deploy/kube && $(GOLANGCI_LINT) run ./...

$(GOLANGCI_LINT):
	GOBIN=$(@D) go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(GOLANGCI_LINT_VERSION)
	mv $(@D)/golangci-lint $@

# Fails if a program that was written against the released commit's Go API would no longer compile.
RELEASED := 9cc22ef
APIDIFF_VERSION := v0.0.0-20261113113407-e3970619a1a4
APIDIFF := $(CURDIR)/bin/tools/apidiff-$(APIDIFF_VERSION)
RELEASED_API := $(CURDIR)/bin/tools/api-$(RELEASED)
api: $(RELEASED_API)
	$(APIDIFF) -m -incompatible $< $$(go list -m) >bin/api-changes
	! grep -vFxf test/rules/api_exceptions.txt bin/api-changes

$(RELEASED_API): $(APIDIFF)
	source=$$(mktemp -d) && trap 'rm -rf $$source' EXIT && git archive -o $$source/tree.tar $(RELEASED) && \
		cd $$source && tar -xf tree.tar && $(APIDIFF) -m -w $@ $$(go list -m)

$(APIDIFF):
	GOBIN=$(@D) go install golang.org/x/exp/cmd/apidiff@$(APIDIFF_VERSION)
	mv $(@D)/apidiff $@

clean:
	rm -rf bin dist

include deploy/dist.mk
