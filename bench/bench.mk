# `make bench BENCH="closed --turns 5"` passes arguments to the driver.
BENCH ?=
# The git ref of the earlier build that is measured beside this one. `BEFORE=no` leaves it out.
BEFORE ?= ea3c104
# A perfkit command that is already built, to use in place of that ref.
BEFORE_BIN ?=
# `GOOSE=no` leaves Goose unbuilt and unmeasured.
GOOSE ?= yes

BENCH_TARGET := $(or $(CARGO_TARGET_DIR),target)
GOOSE_TARGET ?= bench/goose/target
BENCH_DRIVER := $(BENCH_TARGET)/release/perfkit-bench --perfkit $(BENCH_TARGET)/release/perfkit
BENCH_BUILD := cargo build --release --locked -p perfkit-cli -p perfkit-bench
ifneq ($(GOOSE),no)
GOOSE_BUILD := cargo build --release --locked --manifest-path bench/goose/Cargo.toml --target-dir $(GOOSE_TARGET) &
GOOSE_FLAG := --goose $(GOOSE_TARGET)/release/goose-peer
endif
BEFORE_REF := $(if $(BEFORE_BIN),,$(filter-out no,$(BEFORE)))
BEFORE_PATH := $(if $(BEFORE_REF),$$(bench/build-ref.sh "$(BEFORE_REF)" "$(BENCH_TARGET)/before"),"$(BEFORE_BIN)")

.PHONY: bench soak

# The two builds run side by side, since each ends on one core. If Goose cannot be built, the
# driver says that it is missing and goes on.
bench:
	$(GOOSE_BUILD) $(BENCH_BUILD); built=$$?; wait; exit $$built
	before=$(BEFORE_PATH) && $(BENCH_DRIVER) $(GOOSE_FLAG) $${before:+--before "$$before"} $(BENCH)

soak:
	$(BENCH_BUILD)
	$(BENCH_DRIVER) --strict $(if $(filter soak%,$(BENCH)),,soak) $(BENCH)
