CARGO ?= cargo
# Most tests spend their time waiting, so this is more than a small machine has cores.
TEST_THREADS ?= 4
TARGET_DIR := $(or $(CARGO_TARGET_DIR),target)

REGISTRY ?= localhost
TAG ?= $(shell sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)
ARCHIVE = fairlead-$(TAG)-linux-$(shell uname -m)
BUILDER ?= docker
SEED ?= 1
FAULTS ?= 500
CASES ?= 20000

.PHONY: build dist images generate tools programs test test-deploy fuzz audit chaos demo bench

# fairlead-hub, fairlead-agent and hubctl, in target/release.
build:
	$(CARGO) build --release --locked --bin fairlead-hub --bin fairlead-agent --bin hubctl

# Those three and the charts, in one archive in target/dist.
dist: build
	mkdir -p "$(TARGET_DIR)/dist"
	tar -czf "$(TARGET_DIR)/dist/$(ARCHIVE).tar.gz" --transform 's,^,$(ARCHIVE)/,' LICENSE -C deploy charts \
	  -C "$(abspath $(TARGET_DIR))/release" fairlead-hub fairlead-agent hubctl

images:
	for program in hub agent; do \
	  $(BUILDER) build $(BUILD_FLAGS) -f deploy/Dockerfile --target $$program -t $(REGISTRY)/fairlead-$$program:$(TAG) . || exit; \
	done

# The files that are generated from the code, and that the tests compare with it.
generate: programs
	UPDATE_EXPECT=1 $(CARGO) test --workspace --locked --test e2e generated::

# The pinned Kubernetes programs that the tests and the demo run, in .tools/bin.
tools:
	@scripts/install-tools "$(CURDIR)/.tools"

# The end-to-end tests run the binaries of other crates, which `cargo test` alone does not build.
test: tools
	$(CARGO) fmt --all --check
	.tools/bin/cargo-deny --locked check bans licenses sources
	$(CARGO) clippy --workspace --all-targets --locked -- -D warnings
	$(CARGO) build --workspace --locked
	$(CARGO) test --workspace --locked -- --test-threads $(TEST_THREADS)

# On the tests' profile, so that all of these share one build.
programs: tools
	$(CARGO) build --workspace --locked

# The charts and images on a real kubelet. Needs root.
test-deploy: programs
	scripts/test-deploy "$(TARGET_DIR)/debug"

# Apart from the tests, since it needs the network, and its result changes with no change here.
audit: tools
	.tools/bin/cargo-deny --locked check advisories

fuzz: programs
	PROPTEST_CASES=$(CASES) PROPTEST_RNG_SEED=$(SEED) $(CARGO) test --workspace --locked --test e2e fuzz::

chaos: programs
	"$(TARGET_DIR)/debug/chaos" $(SEED) $(FAULTS)

demo: programs
	"$(TARGET_DIR)/debug/demo"

bench: tools
	$(CARGO) build --release --locked --bin fairlead-hub --bin fairlead-agent --bin hubctl --bin bench
	"$(TARGET_DIR)/release/bench" $(PARTS)
