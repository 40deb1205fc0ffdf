# `make bench BENCH="closed --repeats 1"` passes arguments to the driver.
BENCH ?=
BENCH_TARGET := $(or $(CARGO_TARGET_DIR),target)
GOOSE_TARGET ?= bench/goose/target
BENCH_DRIVER := $(BENCH_TARGET)/release/perfkit-bench --perfkit $(BENCH_TARGET)/release/perfkit
BENCH_BUILD := cargo build --release --locked -p perfkit-cli -p perfkit-bench

.PHONY: bench soak

# The two builds run side by side, since each ends on one core. If Goose cannot be built, the
# driver says that it is missing and goes on.
bench:
	cargo build --release --locked --manifest-path bench/goose/Cargo.toml --target-dir $(GOOSE_TARGET) & \
	$(BENCH_BUILD); built=$$?; wait; exit $$built
	$(BENCH_DRIVER) --goose $(GOOSE_TARGET)/release/goose-peer $(BENCH)

soak:
	$(BENCH_BUILD)
	$(BENCH_DRIVER) --strict $(if $(filter soak%,$(BENCH)),,soak) $(BENCH)
