//! The reference chat server that the agent suite measures.
