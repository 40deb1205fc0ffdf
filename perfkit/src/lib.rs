//! Performance tests for realtime servers that run with cargo test.
