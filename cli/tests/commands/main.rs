//! The `perfkit` binary, run as a user runs it.

mod capacity;
mod history;
