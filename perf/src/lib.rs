//! The perf tests of the reference server.
