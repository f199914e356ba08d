CARGO ?= cargo
# Most tests spend their time waiting, so this is more than a small machine has cores.
TEST_THREADS ?= 4
TARGET_DIR := $(or $(CARGO_TARGET_DIR),target)

.PHONY: build tools test demo bench

# fairlead-hub, fairlead-agent and hubctl, in target/release.
build:
	$(CARGO) build --release --locked --bin fairlead-hub --bin fairlead-agent --bin hubctl

# The pinned Kubernetes programs that the tests and the demo run, in .tools/bin.
tools:
	@scripts/install-tools "$(CURDIR)/.tools"

# The end-to-end tests run the binaries of other crates, which `cargo test` alone does not build.
test: tools
	$(CARGO) fmt --all --check
	$(CARGO) clippy --workspace --all-targets --locked -- -D warnings
	$(CARGO) build --workspace --locked
	$(CARGO) test --workspace --locked -- --test-threads $(TEST_THREADS)

# On the tests' profile, so that the two share one build.
demo: tools
	$(CARGO) build --workspace --locked
	"$(TARGET_DIR)/debug/demo"

bench: tools
	$(CARGO) build --release --workspace --locked
	ulimit -n 4096 && "$(TARGET_DIR)/release/bench"
