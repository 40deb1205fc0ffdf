//! The `perfkit` binary, run as a user runs it.

mod history;
