# People and CI run the same targets. docs/development.md describes them.

export CARGO_TARGET_DIR ?= $(CURDIR)/target
CACHE := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/gpu-assay
export PATH := $(CACHE)/tools/bin:$(PATH)

BIN := $(CARGO_TARGET_DIR)/debug
# Selecting a test turns on the features of dev-dependencies, so that this build and `cargo test` share their work.
BUILD := cargo build --workspace --test cluster
# End-to-end tests mostly wait, so more of them run at once than a small machine has cores.
TEST_THREADS ?= 4
TEST_FLAGS = --test-threads=$(TEST_THREADS) $(if $(ASSAY_TOOL_OUTPUT),--include-ignored)
ARCHS ?= x86_64 aarch64
FUZZ_SECONDS ?= 60
MUTANTS ?= 0/30
FUZZ_SEED ?= $(shell date +%s)
# Each of these has the cluster to itself for long, so only `make soak` runs them.
SOAK_ONLY := faults::fairness faults::limits faults::silence a_leader_that_wakes_after_its_lease \
  a_look_alike_pod_with_a_passing_report a_node_with_fewer_gpus_than_expected_fails
# What `make soak` runs again on Kubernetes 1.30, which has no DRA.
ON_OLDEST_KUBERNETES := cli::doctor gpu::a_ groups:: runs::placement runs::verdicts slo::rule
# The names of the integration tests, since Cargo cannot be told to leave one out.
TEST_FOLDERS := $(filter-out %/src/tests,$(wildcard */tests */*/tests))
TESTS := $(sort $(basename $(notdir $(wildcard $(TEST_FOLDERS:=/*.rs)) $(patsubst %/main.rs,%,$(wildcard $(TEST_FOLDERS:=/*/main.rs))))))

# A variable's value, if it is on the command line: a stray one in the environment must not aim a target at a cluster or a registry.
given = $(if $(filter command,$(origin $1)),$($1))

.NOTPARALLEL:
.PHONY: help demo down pictures test check soak fuzz mutants bench bench-slo tools lint audit drift generate version dist gpu-bundle publish

help:
	@echo 'make demo      start a local cluster, and show a bad GPU, a slow node, a regression and an outage being found'
	@echo 'make demo KUBECONFIG=FILE REGISTRY=HOST/PATH, or KIND_CLUSTER=NAME: run the samples on an existing cluster'
	@echo 'make down      stop the local cluster'
	@echo 'make pictures  draw docs/pictures anew, from the demo'
	@echo 'make test      run lints, unit tests and end-to-end tests'
	@echo 'make check     run lints and every test that needs no cluster'
	@echo 'make soak      run every fault test, groups and fabric checks on four nodes, the guides, DRA and other platforms, the Arm agent under qemu, and the tests on Dynamo, VictoriaMetrics and recordings of Kueue'
	@echo 'make fuzz      feed each parser damaged input for FUZZ_SECONDS; FUZZ_SEED repeats a run'
	@echo 'make mutants   run cargo-mutants on a sample of the code that judges; MUTANTS=0/1 takes all'
	@echo 'make bench     measure the operator at 1,000 nodes and TenantSLOs, and 20,000 Workloads; BENCH_ARGS=--help for other sizes'
	@echo 'make lint      run the lints alone'
	@echo 'make bench-slo measure what a TenantSLO costs Prometheus, and how exact its budget is'
	@echo 'make generate  write the CRDs and the kustomize base anew'
	@echo 'make tools     install what make test needs'
	@echo 'make audit     look the dependencies up in the RustSec advisories; needs the network'
	@echo 'make version   print the version, if Cargo, the chart and any TAG=vX.Y.Z agree'
	@echo 'make dist      build the release archives and the chart into dist/; REGISTRY=HOST/PATH names its images, and ARCHS=x86_64 leaves Arm out'
	@echo 'make gpu-bundle pack the agent and gpu-check for a bare GPU machine, as dist/gpu-bundle.tar.gz'
	@echo 'make publish REGISTRY=HOST/PATH: build and push both images, and push the chart of make dist'

demo:
ifneq ($(call given,REGISTRY)$(call given,KIND_CLUSTER),)
	@REGISTRY='$(call given,REGISTRY)' KIND_CLUSTER='$(call given,KIND_CLUSTER)' e2e/demo-on-existing-cluster.sh
else ifneq ($(call given,KUBECONFIG),)
	$(error An existing cluster needs the images: add REGISTRY=HOST/PATH, or use KIND_CLUSTER=NAME)
else
	@e2e/install-tools.sh demo
	$(BUILD) --bins
	@"$(BIN)/local-cluster" demo
endif

pictures: tools
	ASSAY_PICTURES=docs/pictures $(MAKE) demo down

down:
	@test -x "$(BIN)/local-cluster" || $(BUILD) --bin local-cluster
	@"$(BIN)/local-cluster" down

test: tools drift lint
	cargo test --workspace --no-fail-fast -- $(TEST_FLAGS) $(addprefix --skip ,$(SOAK_ONLY))

check:
	@e2e/install-tools.sh check
	@e2e/install-tools.sh lint
	@e2e/install-tools.sh generate
	@e2e/install-newer.sh
	@bash e2e/stand-in/install-tools.sh
	e2e/check.sh $(filter-out cluster soak,$(TESTS)) -- $(TEST_FLAGS)

bench-slo:
	@e2e/install-tools.sh demo
	$(BUILD) --bin slo-cost
	@"$(BIN)/slo-cost"

# One test of the fabric keeps every core busy, which would void the others' figures.
soak: tools
	@e2e/install-dynamo.sh
	@e2e/install-platforms.sh
	@e2e/install-released.sh
	@bash e2e/stand-in/install-tools.sh nccl
	@e2e/install-tools.sh arm
	@KEEP=usr/include/amd_smi e2e/unpack-debian.sh amd-smi sid libamd-smi-dev
	ASSAY_AMDSMI_HEADER="$(CACHE)/amd-smi/amdsmi.h" cargo test --workspace --test stand_in amd::readings
	cargo test --workspace --test soak arm::
	cargo test --workspace --no-fail-fast --test soak -- fabric:: --test-threads=1
	cargo test --workspace --no-fail-fast --test cluster --test soak -- faults:: groups:: guides:: platforms:: real:: upgrade:: $(TEST_FLAGS)
	ASSAY_OLDEST_KUBERNETES=1 cargo test --workspace --no-fail-fast --test cluster -- $(ON_OLDEST_KUBERNETES) $(TEST_FLAGS)

# The seed is printed with the command.
fuzz:
	ASSAY_FUZZ_SECONDS=$(FUZZ_SECONDS) ASSAY_FUZZ_SEED=$(FUZZ_SEED) \
	  cargo test --workspace --no-fail-fast --lib --bins fuzz:: -- --show-output

# cargo-mutants exits with 2 or 3 if any mutant lives or hangs, and some change nothing.
mutants:
	cargo install --locked --debug --root "$(CACHE)/tools" cargo-mutants@27.1.0
	cargo mutants --workspace --shard $(MUTANTS) --output "$(CARGO_TARGET_DIR)" $(MUTANTS_ARGS) || test $$? -eq 2 -o $$? -eq 3
	cd "$(CARGO_TARGET_DIR)/mutants.out" && test "$$(cat caught.txt timeout.txt | wc -l)" -ge "$$((9 * $$(wc -l <missed.txt)))"

# With symbols, so that a profiler can name what it finds.
bench: export CARGO_PROFILE_RELEASE_STRIP = none
bench: tools
	cargo build --release --workspace --bin assay-operator --bin kubectl-assay --bench scale
	cargo bench --workspace --bench scale -- --operator "$(CARGO_TARGET_DIR)/release/assay-operator" \
	  --plugin "$(CARGO_TARGET_DIR)/release/kubectl-assay" $(BENCH_ARGS)

tools:
	@e2e/install-tools.sh test
	@e2e/install-newer.sh
	@e2e/install-launchers.sh
	@if [ -e e2e/stand-in/install-tools.sh ]; then bash e2e/stand-in/install-tools.sh; fi

lint:
	@e2e/install-tools.sh lint
	cargo fmt --all --check
	find . \( -name target -o -name .git \) -prune -o -type f -exec awk \
	  'FNR == 1 { if (/^#!.*[\/ ](ba)?sh/) print FILENAME; nextfile }' {} + | xargs shellcheck --external-sources
	helm lint --strict charts/gpu-assay
	actionlint .github/workflows/*.yaml
	e2e/release/version.sh
	cargo-machete
	cargo-deny --locked check licenses bans sources
	cargo clippy --workspace --all-targets --test soak --locked -- -D warnings

audit:
	@e2e/install-tools.sh audit
	cargo-deny --locked check advisories

drift generate:
	@e2e/install-tools.sh generate
	$(BUILD) --bin crdgen --locked
	e2e/generate.sh "$(BIN)/crdgen" $(if $(filter drift,$@),--check)
	e2e/stand-in/ptx.sh $(if $(filter drift,$@),--check)

version:
	@e2e/release/version.sh $(if $(call given,TAG),'$(call given,TAG)')

dist:
	@e2e/install-tools.sh dist
	$(if $(filter aarch64,$(ARCHS)),@e2e/install-tools.sh arm)
	rm -rf dist && mkdir dist
	e2e/release/chart.sh dist '$(call given,REGISTRY)'
	set -e; for arch in $(ARCHS); do for package in kubectl-assay bench-agent; do e2e/release/archive.sh $$package dist $$arch; done; done
	cd dist && sha256sum -- *gz >SHA256SUMS

# The agent is measured as it ships. The plugin only reads two reports, and a release build of it would triple the time.
gpu-bundle:
	@e2e/install-tools.sh gpu-bundle
	cargo build --release --locked --package bench-agent
	$(BUILD) --bin kubectl-assay --locked
	e2e/release/gpu-bundle.sh "$(CARGO_TARGET_DIR)/release/bench-agent" "$(BIN)/kubectl-assay" dist/gpu-bundle.tar.gz

publish:
	@e2e/install-tools.sh publish
	e2e/release/publish.sh dist '$(call given,REGISTRY)'
