# `make bench BENCH="closed --repeats 1"` passes arguments to the driver.
BENCH ?=
BENCH_TARGET := $(or $(CARGO_TARGET_DIR),target)
GOOSE_TARGET ?= bench/goose/target
BENCH_DRIVER := $(BENCH_TARGET)/release/perfkit-bench --perfkit $(BENCH_TARGET)/release/perfkit
BENCH_BUILD := cargo build --release --locked -p perfkit-cli -p perfkit-bench

.PHONY: bench soak

# perfkit's build is a chain that often fills one core, so Goose is built in the gaps. If it cannot
# be built, the driver says that it is missing and goes on.
bench:
	nice cargo build --release --locked --manifest-path bench/goose/Cargo.toml --target-dir $(GOOSE_TARGET) & \
	$(BENCH_BUILD); built=$$?; wait; exit $$built
	$(BENCH_DRIVER) --goose $(GOOSE_TARGET)/release/goose-peer $(BENCH)

soak:
	$(BENCH_BUILD)
	$(BENCH_DRIVER) --strict $(if $(filter soak%,$(BENCH)),,soak) $(BENCH)
