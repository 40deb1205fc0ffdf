//! Example perf tests and the small server that they start.
